"""An environment in a process of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlpipe.core.protocols import Info
from rlpipe.core.workers import Worker
from rlpipe.envs.make import Env


def sendable(info: Info) -> Info:
    """The entries of `info` that are plain data. Others may not pickle, so they stay behind."""
    return {key: value for key, value in info.items() if _is_plain(value)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)


class RemoteEnv(gym.Env[Any, Any]):
    """Passes `reset` and `step` on to a `Served` environment in a worker process."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._is_stepping = False
        self._methods: dict[str, bool] = {}  # whether it has each, so that it is asked only once
        worker.receive()
        self.observation_space, self.action_space = worker.call("spaces")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self._worker.call("reset", seed)
        return observation, info

    def has_wrapper_attr(self, name: str) -> bool:
        if name not in self._methods:
            self._methods[name] = self._worker.call("has", name)
        return self._methods[name]

    def get_wrapper_attr(self, name: str) -> Any:
        """A method of the environment, such as `action_masks` or `compute_reward`."""
        if not self.has_wrapper_attr(name):
            raise AttributeError(f"The environment has no method {name}.")
        return partial(self._worker.call, "call", name)

    def begin_step(self, action: Any) -> None:
        """Sends the action without waiting. The next call of `step` collects the outcome."""
        self._worker.send("step", action)
        self._is_stepping = True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._is_stepping:
            self.begin_step(action)
        self._is_stepping = False
        observation, reward, terminated, truncated, info = self._worker.receive()
        return observation, reward, terminated, truncated, info


class Served:
    """The real environment, inside the worker process."""

    def __init__(self, make: Callable[[], Env]) -> None:
        self._env = make()

    def spaces(self) -> tuple[Any, Any]:
        return self._env.observation_space, self._env.action_space

    def has(self, name: str) -> bool:
        return self._env.has_wrapper_attr(name) and callable(self._env.get_wrapper_attr(name))

    def call(self, name: str, *arguments: Any) -> Any:
        return self._env.get_wrapper_attr(name)(*arguments)

    def reset(self, seed: int) -> Any:
        observation, info = self._env.reset(seed=seed)
        return observation, sendable(info)

    def step(self, action: Any) -> tuple[Any, ...]:
        *outcome, info = self._env.step(action)
        return *outcome, sendable(info)

    def close(self) -> None:
        self._env.close()
