"""Tiny environments, used as `env.id=support.envs:Name-v0`."""

import collections
import itertools
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def _actions(continuous):
    return spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)


class Walk(gym.Env):
    """A noisy walk that pays for staying near 0. It ends beyond 1, or is cut off at 12 steps."""

    _resets = itertools.count()

    def __init__(self, continuous=False, offset=0.0, repeatable=True):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = _actions(continuous)
        self._continuous, self._offset, self._repeatable = continuous, offset, repeatable

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self._repeatable else next(self._resets))
        self._position = self.np_random.uniform(-0.5, 0.5)
        return self._observe(0), {}

    def step(self, action):
        push = float(action[0]) if self._continuous else 2.0 * action - 1
        self._position += 0.25 * push + self.np_random.normal(0, 0.05)
        return self._observe(push), 1 - abs(self._position), abs(self._position) > 1, False, {}

    def _observe(self, push):
        return np.array([self._position + self._offset, push], np.float32)


class Steady(gym.Env):
    """One state and one reward. It is cut off at 5 steps, unless it `terminates` at the first."""

    def __init__(self, continuous=False, reward=1.0, terminates=False):
        self.observation_space = spaces.Box(0, 1, (1,))
        self.action_space = _actions(continuous)
        self._reward, self._terminates = reward, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self._reward, self._terminates, False, {}


class Fragile(Steady):
    """Each step is the last with a probability of a fifth."""

    def step(self, action):
        self._terminates = bool(self.np_random.random() < 0.2)
        return super().step(action)


class Lever(Steady):
    """Pays the action, 0 or 1."""

    def step(self, action):
        self._reward = float(action)
        return super().step(action)


class Counter(gym.Env):
    """Shows and pays the step's number, in one array changed in place. Cut off at 3 steps."""

    def __init__(self, terminate_at=None):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Discrete(2)
        self._count = np.zeros(1, np.float32)
        self._terminate_at = terminate_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._count[0] = 0
        return self._count, {}

    def step(self, action):
        self._count += 1
        count = float(self._count[0])
        return self._count, count, count == self._terminate_at, False, {}


class Faulty(Walk):
    """A walk whose step number `at` has a NaN `reward` or `observation`, or a `crash`,
    an `exit`, a `hang` or a `nap`.
    """

    def __init__(self, fault="reward", at=50, **walk):
        super().__init__(**walk)
        self._fault, self._steps_left = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self._steps_left -= 1
        if self._steps_left == 0:
            if self._fault == "crash":
                raise RuntimeError("the simulator broke")
            if self._fault == "exit":
                os._exit(7)
            if self._fault == "hang":
                time.sleep(600)
            if self._fault == "nap":
                Path("napping").touch()
                for _ in range(10):
                    time.sleep(0.1)
            elif self._fault == "reward":
                reward = np.nan
            else:
                observation[0] = np.nan
        return observation, reward, *rest


class FourthIsFaulty(Faulty):
    """Only the fourth instance to take a step in its process has the fault."""

    def __init__(self, fault):
        super().__init__(fault, at=0)
        self._has_stepped = False

    def step(self, action):
        if not self._has_stepped:
            self._has_stepped = True
            _STEPPED[os.getpid()] += 1
            self._steps_left = 6 if _STEPPED[os.getpid()] == 4 else 0
        return super().step(action)


_STEPPED = collections.Counter()


class Traced(Faulty):
    """Leaves a file for each process that closes it, with a draw from the global generator."""

    def close(self):
        Path(f"closed-{os.getpid()}").write_text(str(np.random.random()))


class Scripted(Steady):
    """One-step episodes whose returns follow `script`, and then stay at its last value."""

    def __init__(self, script=(0.0,)):
        super().__init__(terminates=True)
        self._script = itertools.chain(script, itertools.repeat(script[-1]))

    def step(self, action):
        self._reward = next(self._script)
        return super().step(action)


OBSERVATIONS = {
    "box": spaces.Box(-1, 1, (2, 3)),
    "scalar": spaces.Box(-1, 1, (), np.float64),
    "bytes": spaces.Box(0, 255, (2, 2), np.uint8),
    "flags": spaces.Box(0, 1, (2,), np.bool_),
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 5]]),
    "multi_binary": spaces.MultiBinary(3),
    "multi_binary_grid": spaces.MultiBinary([2, 2]),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(2, 3, (1,))]),
    "nested": spaces.Dict(
        [
            ("z", spaces.Dict(b=spaces.Discrete(2, start=4), a=spaces.Box(-1, 1, (2,)))),
            ("y", spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 2])])),
        ]
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "narrow": spaces.Discrete(3, dtype=np.int8),
    "box": spaces.Box(np.float32([0, -3]), np.float32([1, 10])),
    "grid": spaces.Box(-2, 5, (2, 2), np.float64),
    "scalar": spaces.Box(0.1, 0.7, ()),
    "whole": spaces.Box(-2, 3, (2,), np.int32),
    "several": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 5]]),
    "lone": spaces.MultiDiscrete([3]),
}
UNSUPPORTED = {
    "text": spaces.Text(3),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "multi_discrete": spaces.MultiDiscrete([2, 2]),
    "multi_binary": spaces.MultiBinary(2),
}


class Spaces(gym.Env):
    """One step between named spaces. It pays most for the action `goal`, and checks each one."""

    def __init__(self, observations="box", actions="discrete", goal=0.0):
        self.observation_space = (UNSUPPORTED | OBSERVATIONS)[observations]
        self.action_space = (UNSUPPORTED | ACTIONS)[actions]
        self._goal = np.array(goal)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = -float(np.abs(action - self._goal).sum())
        return self.observation_space.sample(), reward, True, False, {}


class Sides(gym.Env):
    """One step. A bright pixel is on the left or the right, and naming its side pays 1."""

    def __init__(self, shape=(6, 6, 2), continuous=False):
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space = _actions(continuous)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._side = int(self.np_random.integers(2))
        self._image = np.zeros(self.observation_space.shape, np.uint8)
        self._image[self.np_random.integers(len(self._image)), 1 + 3 * self._side] = 255
        return self._image, {}

    def step(self, action):
        return self._image, float((np.ravel(action)[0] > 0) == self._side), True, False, {}


_LIMITS = {
    Walk: 12,
    Steady: 5,
    Counter: 3,
    Faulty: 12,
    FourthIsFaulty: 12,
    Scripted: 5,
    Spaces: 5,
    Sides: 5,
    Lever: 5,
    Fragile: 5,
    Traced: 12,
}
for _env, _limit in _LIMITS.items():
    gym.register(f"{_env.__name__}-v0", _env, max_episode_steps=_limit, disable_env_checker=True)


class Negated(gym.RewardWrapper):
    def reward(self, reward):
        return -reward
