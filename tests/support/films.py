"""Environments whose observations are stacks of frames."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, TimeLimit, TransformObservation

SIDE = 20


class Film(gym.Env):
    """Shows noise, in which the top row tells the action that pays. A mask forbids the third."""

    action_space = spaces.Discrete(3)

    def __init__(self, shape=(SIDE, SIDE), dtype="uint8"):
        self.observation_space = spaces.Box(0, 255, tuple(shape), dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._show()

    def step(self, action):
        reward, self._steps = float(action == self._right), self._steps + 1
        frame, info = self._show()
        return frame, reward, self.np_random.random() < 0.05, self._steps == 8, info

    def _show(self):
        space, self._right = self.observation_space, self.np_random.integers(2)
        frame = self.np_random.integers(30, size=space.shape).astype(space.dtype)
        frame[0] = 255 * self._right
        return frame, {"action_mask": np.int8([1, 1, 0])}


def stacked(stack=4, form="first", padding="reset", **film):
    """The stack's axis comes `first` or `last`, or it is in a `dict` with a large Discrete."""
    env = FrameStackObservation(Film(**film), stack, padding_type=padding)
    space = env.observation_space
    if form == "last":
        moved = spaces.Box(0, 255, (*space.shape[1:], stack), space.dtype)
        return TransformObservation(env, lambda seen: np.moveaxis(seen, 0, -1), moved)
    if form == "dict":
        parts = spaces.Dict(camera=space, level=spaces.Discrete(100), speed=spaces.Box(0, 99, (1,)))
        return TransformObservation(env, _with_dials, parts)
    return env


def _with_dials(seen):
    return {"camera": seen, "level": int(seen.flat[-1]), "speed": np.float32([seen.mean() / 7])}


def film(**kwargs):
    """The overrides that choose `stacked`."""
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return ("env.id=support.films:Film-v0", *given)


def vectorised(num_envs, max_episode_steps, **kwargs):
    """Each sits out the tick in which it resets."""
    return SyncVectorEnv([lambda: TimeLimit(stacked(**kwargs), max_episode_steps)] * num_envs)


gym.register("Film-v0", stacked, max_episode_steps=20, vector_entry_point=vectorised)
