"""Sees what an environment paid and when it ended, beneath wrappers that may change both."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rlpipe.core.errors import EnvFault

# The key in `info` for what happened beneath one step: the reward, the steps, and if it ended.
BENEATH = "rlpipe.beneath"


def layers(env: gym.Env[Any, Any]) -> Iterator[gym.Env[Any, Any]]:
    """The environment's wrappers from the outermost in, and then the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def as_reward(value: Any) -> float:
    """A reward as a float. An array of one number counts as that number."""
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise EnvFault(f"The reward {value!r:.80} is not one number") from None


class Beneath(gym.Wrapper[Any, Any, Any, Any]):
    """Adds `BENEATH` to each step's `info`. With `pays_own`, it also pays that reward."""

    def __init__(self, env: gym.Env[Any, Any], inner: gym.Env[Any, Any], pays_own: bool) -> None:
        super().__init__(env)
        self._inner_step, self._pays_own = inner.step, pays_own
        self._seen = 0.0, 0, False
        # Not one more wrapper, since a user's own may reach into `self.env`.
        inner.step = self._watch  # type: ignore[method-assign]

    def _watch(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = _, reward, terminated, truncated, _ = self._inner_step(action)
        total, steps, _ = self._seen
        self._seen = total + as_reward(reward), steps + 1, bool(terminated or truncated)
        return outcome

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._seen = 0.0, 0, False
        observation, reward, terminated, truncated, info = self.env.step(action)
        paid = self._seen[0] if self._pays_own else reward
        return observation, paid, terminated, truncated, {**info, BENEATH: self._seen}
