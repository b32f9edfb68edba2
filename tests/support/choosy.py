"""Environments with masks, hidden state, mixed actions and pictures in a Dict."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ACTIONS = {
    "discrete": spaces.Discrete(5, start=-1),
    "plain": spaces.Discrete(5),
    "multi": spaces.MultiDiscrete([[3, 2], [2, 4]], start=[[1, 0], [0, -2]]),
    "binary": spaces.MultiBinary([2, 2]),
    "one_bit": spaces.MultiBinary(1),
    "boxes": spaces.Tuple([spaces.Box(2, 3, (1,)), spaces.Box(-9, 0, (2,), np.float64)]),
    "nested": spaces.Dict(
        [  # not in sorted order
            ("speed", spaces.Box(0, 5, (2, 1))),
            ("gear", spaces.Discrete(3, start=1, dtype=np.int32)),
            ("cabin", spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 9, (), np.int64)])),
            ("doors", spaces.MultiDiscrete([2, 3], np.uint8)),
        ]
    ),
}
FORMS = {"bool": np.bool_, "int8": np.int8, "float": np.float32, "list": np.ndarray.tolist}


def parts(space, action):
    """Each part that is no Tuple or Dict, with its value."""
    if isinstance(space, spaces.Dict):
        assert type(action) is dict
        assert list(action) == list(space)
        return [pair for key in space for pair in parts(space[key], action[key])]
    if isinstance(space, spaces.Tuple):
        assert type(action) is tuple
        return [pair for both in zip(space, action, strict=True) for pair in parts(*both)]
    return [(space, action)]


def picks(space, action):
    """For each discrete choice: the index of the option taken, and how many there are."""
    found = []
    for part, value in parts(space, action):
        if not isinstance(part, spaces.Box):
            sizes = getattr(part, "nvec", part.n if isinstance(part, spaces.Discrete) else 2)
            index = np.asarray(value, int) - getattr(part, "start", 0)
            found += zip(index.flat, np.broadcast_to(sizes, index.shape).flat, strict=True)
    return found


class Strict(gym.Env):
    """Raises on an action that is not allowed, or not of the space's own types.

    An action pays its indices, so that a policy which ignored the mask would want to break it.
    """

    def __init__(self, place="info", form="int8", actions="discrete", fault=None, fault_at=0):
        self.action_space, self._place, self._form = ACTIONS[actions], place, FORMS[form]
        self._sizes = [n for _, n in picks(self.action_space, self.action_space.sample())]
        self.observation_space = spaces.Box(-9, 9, (2,))
        if place == "observation":
            mask = spaces.MultiBinary(int(sum(self._sizes)))
            self.observation_space = spaces.Dict(seen=self.observation_space, action_mask=mask)
        if place == "method":
            self.action_masks = self._shown_mask
        self._fault, self._fault_at = fault, fault_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._observe()

    def step(self, action):
        for part, value in parts(self.action_space, action):
            assert value in part
            assert np.asarray(value).dtype == part.dtype
        taken = [index for index, _ in picks(self.action_space, action)]
        if self._place and not all(own[i] for own, i in zip(self._allowed, taken, strict=True)):
            raise RuntimeError(f"{action} is illegal")
        self._steps += 1
        ended = self._steps > 5 and self.np_random.random() < 0.2
        observation, info = self._observe(ended)
        return observation, float(sum(taken)), ended, self._steps == 9, info

    def _observe(self, ended=False):
        rng = self.np_random
        self._allowed = [
            (rng.random(n) < 0.3) | (np.arange(n) == rng.integers(n)) for n in self._sizes
        ]
        self._has_ended = ended
        seen = np.float32([rng.normal(), self._steps])
        if self._place == "observation":
            return {"seen": seen, "action_mask": self._shown_mask()}, {}
        mask = self._shown_mask() if self._place == "info" else None
        return seen, {} if mask is None else {"action_mask": mask}

    def _shown_mask(self):
        mask = np.concatenate(self._allowed) & (not self._has_ended)
        if self._fault and self._steps == self._fault_at:
            return {"short": mask[1:], "empty": mask & False, "odds": mask / 2}.get(self._fault)
        return self._form(mask)


class Reversed(gym.ActionWrapper):
    """Reverses `Strict`'s discrete actions and has a mask for that, but leaves `info` as it is."""

    def action(self, action):
        return 2 - action

    def action_masks(self):
        return self.unwrapped._shown_mask()[::-1]


class Tempting(gym.Env):
    """Pays only for action 0, which its mask forbids. `own` is its attribute `action_masks`."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)

    def __init__(self, own="method"):
        mask = np.array([0, 1, 1])
        kinds = {"method": lambda: mask, "array": mask, "argument": lambda player: mask}
        self.action_masks = kinds[own]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.float32([0]), float(action == 0), True, False, {}


def always_zero(observation):
    return 0


def last_allowed(observation, mask):
    return np.flatnonzero(mask)[-1]


class Recall(gym.Env):
    """Shows one of two cues, then asks for it `delay` steps later, and pays 1 for the right one.

    Each answer has two doors, of which a mask leaves one open. A closed door raises.
    """

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(4)

    def __init__(self, delay=3):
        self._delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._steps = self.np_random.integers(2), 0
        return np.float32([self._cue, 1 - self._cue, 0]), self._doors()

    def step(self, action):
        if not self._open[action]:
            raise RuntimeError(f"door {action} is closed")
        self._steps += 1
        ended = self._steps > self._delay
        reward = float(ended and action // 2 == self._cue)
        return np.float32([0, 0, self._steps == self._delay]), reward, ended, False, self._doors()

    def _doors(self):
        self._open = np.eye(2, dtype=bool)[self.np_random.integers(2, size=2)].ravel()
        return {"action_mask": self._open}


class Cameras(gym.Env):
    """Pays for the side on which the camera that `which` names has its bright pixel."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        front=spaces.Box(0, 255, (5, 6, 3), np.uint8),
        which=spaces.Discrete(2),
        rear=spaces.Box(0, 255, (1, 4, 4), np.uint8),
        fuel=spaces.Box(0, 255, (2,), np.uint8),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        front, rear, which = self.np_random.integers(2, size=3)
        seen = {key: np.zeros(own.shape, own.dtype) for key, own in self.observation_space.items()}
        seen["front"][2, -front], seen["rear"][0, 1, -rear], seen["fuel"][:] = 255, 255, 200
        self._seen, self._answer = seen | {"which": which}, rear if which else front
        return self._seen, {}

    def step(self, action):
        return self._seen, float(action == self._answer), True, False, {}


def choosy(name, **kwargs):
    """The overrides that choose one of these."""
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return (f"env.id=support.choosy:{name}", "env.step_limit=99", *given)
