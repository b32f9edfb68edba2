"""Environments in other processes, several to each."""

import mmap
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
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


class Host:
    """A worker process that makes and holds the environments with these indices."""

    def __init__(self, make: Callable[[], Env], indices: range, timeout: float) -> None:
        self.indices = indices
        self._busy = memoryview(mmap.mmap(-1, 8)).cast("q")  # the index of the one at work
        self._busy[0] = indices[0]
        self._outcomes = deque[Any]()
        self._worker = Worker(self._name, partial(_Served, make, indices, self._busy), timeout)
        self.call, self.close = self._worker.call, self._worker.close

    def _name(self) -> str:
        return f"Environment {self._busy[0] + 1}"

    def environments(self) -> list["RemoteEnv"]:
        """Waits until the process has made them."""
        self._worker.receive()
        return [RemoteEnv(self, index) for index in self.indices]

    def begin_steps(self, actions: dict[int, Any]) -> None:
        self._worker.send("step", actions)

    def next_outcome(self) -> Any:
        """What `step` returned in the next environment that was given an action, in their order."""
        if not self._outcomes:
            self._outcomes += self._worker.receive()
        return self._outcomes.popleft()


class RemoteEnv(gym.Env[Any, Any]):
    """Passes `reset` and `step` on to one of a `Host`'s environments."""

    def __init__(self, host: Host, index: int) -> None:
        self.host, self.index = host, index
        self.is_stepping = False  # whether its action is on the way
        self._methods: dict[str, bool] = {}  # whether it has each, so that it is asked only once
        self.observation_space, self.action_space = host.call("spaces", index)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.host.call("reset", self.index, seed)
        return observation, info

    def has_wrapper_attr(self, name: str) -> bool:
        if name not in self._methods:
            self._methods[name] = self.host.call("has", self.index, name)
        return self._methods[name]

    def get_wrapper_attr(self, name: str) -> Any:
        """A method of the environment, such as `action_masks` or `compute_reward`."""
        if not self.has_wrapper_attr(name):
            raise AttributeError(f"The environment has no method {name}.")
        return partial(self.host.call, "call", self.index, name)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.is_stepping:
            begin_steps([self], [action])
        self.is_stepping = False
        observation, reward, terminated, truncated, info = self.host.next_outcome()
        return observation, reward, terminated, truncated, info


def begin_steps(envs: Sequence[RemoteEnv], actions: Any) -> None:
    """Sends each process its actions, without waiting. Call each `step` next, in this order."""
    for host, pairs in groupby(zip(envs, actions, strict=True), lambda pair: pair[0].host):
        host.begin_steps({env.index: action for env, action in pairs})
    for env in envs:
        env.is_stepping = True


class _Served:
    """The real environments, inside the worker process."""

    def __init__(self, make: Callable[[], Env], indices: range, busy: memoryview) -> None:
        self._busy, self._envs = busy, dict[int, Env]()
        for index in indices:
            busy[0] = index
            self._envs[index] = make()

    def _env(self, index: int) -> Env:
        self._busy[0] = index
        return self._envs[index]

    def spaces(self, index: int) -> tuple[Any, Any]:
        env = self._env(index)
        return env.observation_space, env.action_space

    def has(self, index: int, name: str) -> bool:
        env = self._env(index)
        return env.has_wrapper_attr(name) and callable(env.get_wrapper_attr(name))

    def call(self, index: int, name: str, *arguments: Any) -> Any:
        return self._env(index).get_wrapper_attr(name)(*arguments)

    def reset(self, index: int, seed: int) -> Any:
        observation, info = self._env(index).reset(seed=seed)
        return observation, sendable(info)

    def step(self, actions: dict[int, Any]) -> list[tuple[Any, ...]]:
        outcomes = (self._env(index).step(action) for index, action in actions.items())
        return [(*outcome, sendable(info)) for *outcome, info in outcomes]

    def close(self) -> None:
        for env in self._envs.values():  # without `_env`, so that one that crashed keeps the blame
            env.close()
