"""Wrappers that give Gymnasium's tasks the difficulty that an extension is for."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Distracted(gymnasium.ObservationWrapper):
    """Adds `count` values to the observation, which are new noise at every step."""

    def __init__(self, env: gymnasium.Env, count: int) -> None:
        super().__init__(env)
        self._count = count
        self.observation_space = Box(-np.inf, np.inf, (env.observation_space.shape[0] + count,))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        noise = self.np_random.standard_normal(self._count)
        return np.concatenate([observation, noise], dtype=np.float32)


class SometimesReversed(gymnasium.Wrapper):
    """Swaps the two actions in a `share` of the episodes. A further observed value says when."""

    def __init__(self, env: gymnasium.Env, share: float) -> None:
        super().__init__(env)
        self._share, self._is_reversed = share, False
        self.observation_space = Box(-np.inf, np.inf, (env.observation_space.shape[0] + 1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        observation, info = super().reset(seed=seed, options=options)
        self._is_reversed = self.np_random.random() < self._share
        return self._flagged(observation), info

    def step(self, action: int) -> tuple:
        observation, *rest = super().step(1 - action if self._is_reversed else action)
        return self._flagged(observation), *rest

    def _flagged(self, observation: np.ndarray) -> np.ndarray:
        return np.append(observation, np.float32(self._is_reversed))
