"""Environments as people write them, used as `env.id=support.awkward:Class`."""

import multiprocessing
import os
import random
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rlpipe


def awkward(name, **kwargs):
    """The overrides that choose one of these."""
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return (f"env.id=support.awkward:{name}", *given)


def wrappers(*specs, key="env.wrappers"):
    """The override for these wrappers. Each is `Class` or `Class,argument:value`."""
    own = {name for name, value in globals().items() if callable(value)}
    modules = ("support.awkward" if s.split(",")[0] in own else "gymnasium.wrappers" for s in specs)
    listed = (f"{{_target_:{module}.{spec}}}" for module, spec in zip(modules, specs, strict=True))
    return f"{key}=[{','.join(listed)}]"


class Guess(gym.Env):
    """Pays 1 for naming the sign of a number, six times. Then it truncates itself."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def draw(self):
        return self.np_random.uniform(-1, 1)

    def show(self):
        return np.float32([self.number])

    def pay(self, action):
        return float(action == (self.number > 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.number = 0, self.draw()
        return self.show(), {}

    def step(self, action):
        reward = self.pay(action)
        self.time, self.number = self.time + 1, self.draw()
        return self.show(), reward, False, self.time == 6, {}


class Series(gym.Env):
    """Walks one of `files` fixed series. A step pays 1, or -3 from step 600 on."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, length=10, files=1, split=0, ending="truncated"):
        self.length, self.files, self.split, self.ending = length, files, split, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.first = 0, 1000 * self.split + self.np_random.integers(self.files)
        return np.float32([self.first / 1000]), {}

    def step(self, action):
        self.time += 1
        ends = [self.time == self.length and self.ending == e for e in ("terminated", "truncated")]
        seen = np.float32([self.first / 1000 + np.sin(self.time)])
        return seen, 1.0 if self.time < 600 else -3.0, *ends, {}


class Lottery(gym.Env):
    """One step, which pays 1 but for a share of `failures`. With `varies`, no two look alike."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, failures=0.0, varies=True):
        self.failures, self.varies = failures, varies

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.np_random.random() * self.varies]), {}

    def step(self, action):
        return np.float32([0]), float(self.np_random.random() >= self.failures), True, False, {}


class Exits(Guess):
    def __init__(self, where="step", after=0):
        self.where, self.left = where, after
        self.maybe_exit("init")

    def maybe_exit(self, where):
        self.left -= where == self.where
        if where == self.where and self.left < 0:
            sys.exit(0)

    def pay(self, action):
        self.maybe_exit("step")
        return 1.0

    def close(self):
        self.maybe_exit("close")


class ExitingCallback(rlpipe.Callback):
    def __init__(self, hook):
        setattr(self, hook, lambda event: sys.exit(0))


class FarAway(Guess):
    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def show(self):
        return np.float32([500 + self.number])


class Pixels(Guess):
    observation_space = spaces.Box(0, 255, (2,), np.uint8)

    def __init__(self, brightness, dark_steps=0):
        self.brightness, self.dark_steps = brightness, dark_steps

    def show(self):
        return np.float64([1, abs(self.number)]) * self.brightness * (self.time >= self.dark_steps)


class Throttle(Guess):
    def __init__(self, bound=2.0, dtype="float32"):
        self.action_space = spaces.Box(-bound, bound, (1,), dtype)

    def pay(self, action):
        assert action in self.action_space
        return -np.abs(action - self.number)  # of shape (1,)


class TwoRewards(Guess):
    def pay(self, action):
        return np.zeros(2)


class Global(Guess):
    """Draws from the global generators: from `first` on, and it may seed them itself."""

    def __init__(self, first=0, seeds=False):
        self.first, self.seeds, self.offset = first, seeds, np.random.uniform(-0.1, 0.1)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        if self.seeds:
            np.random.seed(seed)
            random.seed(seed)
        return super().reset(seed=seed)

    def draw(self):
        if self.time < self.first:
            return 0.5
        return self.offset + np.random.uniform(0, 0.9) * random.choice([-1, 1])


class Licensed(Guess):
    """Holds a licence until it is closed."""

    def __init__(self, seat=0, colour=None):
        self.licence = Path(f"licence-{seat}").absolute()
        self.licence.touch(exist_ok=False)

    def close(self):
        self.licence.unlink()


class Once(Guess):
    """A process can make it only once, closed or not."""

    made = False

    def __init__(self):
        assert not Once.made, "the engine is already running"
        Once.made = True


class Shared(Guess):
    """All instances are windows on one simulator."""

    world = Guess()

    def reset(self, *, seed=None, options=None):
        return self.world.reset(seed=seed)

    def step(self, action):
        return self.world.step(action)


class NoOptions(Guess):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class BareReset(Guess):
    observation_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32)  # which unpacks as if it were an observation and an info


class OldStep(Guess):
    def step(self, action):
        observation, reward, _, done, info = super().step(action)
        return observation, reward, done, info


class OldWrapper(gym.Wrapper):
    def step(self, action):
        observation, reward, _, done, info = self.env.step(action)
        return observation, reward, done, info


class NoSpaces(gym.Env):
    pass


class NoEnv:
    pass


class Strays(Guess):
    """At step 5 of an episode, its observation leaves its space."""

    SPACES = {
        "above": (spaces.Discrete(3), 1, 3),
        "below": (spaces.Discrete(3), 1, -1),
        "spills": (spaces.MultiDiscrete([2, 2]), np.array([0, 0]), np.array([2, 0])),
        "nested": (spaces.Dict(a=spaces.Discrete(2, start=1)), {"a": 1}, {"a": 0}),
        "longer": (spaces.Box(0, 1, (2,)), np.float32([0, 0]), np.float32([0, 0, 7])),
        "slightly": (spaces.Box(0, 1, (1,)), np.float32([0]), np.float32([1.25])),
    }

    def __init__(self, how):
        self.observation_space, self.usual, self.stray = self.SPACES[how]

    def show(self):
        return self.stray if self.time == 5 else self.usual


class Talks(Guess):
    observation_space = spaces.Dict(number=Guess.observation_space, order=spaces.Text(5))

    def show(self):
        return {"number": super().show(), "order": "guess"}


class Moves(Guess):
    def __init__(self):
        Path("simulator").mkdir(exist_ok=True)
        os.chdir("simulator")


class Forks(Guess):
    def __init__(self):
        self.helper = multiprocessing.get_context("fork").Process(target=time.sleep, args=(40,))
        self.helper.start()

    def close(self):
        self.helper.terminate()
        self.helper.join(5)
        with Path("helpers").open("a") as file:
            print(self.helper.exitcode, file=file)


class Strict(Guess):
    """Crashes on an action that its mask forbids. `place` is where it keeps the mask."""

    action_space, MASK = spaces.Discrete(5), np.int8([0, 0, 0, 1, 0])

    def __init__(self, place):
        self.info = {"action_mask": self.MASK} if place == "info" else {}
        if place == "method":
            self.action_masks = lambda: self.MASK.astype(bool).tolist()
        if place == "observation":
            masks = spaces.MultiBinary(5)
            self.observation_space = spaces.Dict(x=Guess.observation_space, action_mask=masks)
            self.show = lambda: {"x": Guess.show(self), "action_mask": self.MASK.copy()}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], dict(self.info)

    def step(self, action):
        assert self.MASK[action], "a forbidden action"
        return *super().step(action)[:4], dict(self.info)


class Listed(Guess):
    """Pays the number of the held-out episode that it is asked for."""

    training_ids, held_out_ids = ["a"], ["b", "c", "d"]

    def reset(self, *, seed=None, options=None):
        self.held_out = (options or {}).get("held_out", 0)
        return super().reset(seed=seed)

    def pay(self, action):
        return float(self.held_out)


class ListsOne(Guess):
    training_ids, held_out_ids = ["a"], ["b"]


class Hoards(Guess):
    stock = 0

    def pay(self, action):
        self.stock += 1  # which reset() forgets to clear
        return self.stock / 10


class Unseeded(Guess):
    def draw(self):
        return np.random.default_rng().uniform(-1, 1)


class Flipped(gym.ObservationWrapper):
    def observation(self, observation):
        return -observation


class Noisy(gym.ObservationWrapper):
    def observation(self, observation):
        return observation + np.float32(self.np_random.normal(0, 0.01))


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1, *rest


def with_bonus(**kwargs):
    return Bonus(Series(**kwargs))


class Tenfold(gym.RewardWrapper):
    def reward(self, reward):
        return 10 * reward


class RunningScale(gym.RewardWrapper):
    """Divides by a count that is never reset."""

    count = 0

    def reward(self, reward):
        self.count += 1
        return reward / self.count


class RunningShift(gym.ObservationWrapper):
    total = 0.0

    def observation(self, observation):
        self.total = 0.9 * self.total + 0.1 * observation
        return observation - self.total


def normalized(env):
    return gym.wrappers.NormalizeObservation(env)


def scaled_series(**kwargs):
    """An environment that comes with the wrapper inside."""
    return gym.wrappers.NormalizeReward(Series(**kwargs))
