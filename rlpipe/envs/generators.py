"""Keeps environments that draw from the global random generators repeatable, and apart."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np


def global_states() -> dict[str, Any]:
    """The state of Python's and NumPy's global generators, and of torch's if it is loaded."""
    states = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
    return states


def restore_global_states(states: dict[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    if "torch" in states:
        sys.modules["torch"].set_rng_state(states["torch"])


def have_moved(before: dict[str, Any]) -> bool:
    """Whether anything has drawn from a global generator, or seeded it, since `before`."""
    now = global_states()
    _, key, position, *_ = before["numpy"]
    return bool(
        now["python"] != before["python"]
        or now["numpy"][2] != position
        or (now["numpy"][1] != key).any()
        or ("torch" in before and not now["torch"].equal(before["torch"]))
    )


def seed_globals(seed: int, with_torch: bool = True) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if with_torch and (torch := sys.modules.get("torch")):
        torch.default_generator.manual_seed(seed % 2**64)


def seed_globals_for_policy(episode_seed: int) -> None:
    """Seeds them for whatever acts in an episode, unlike an environment that has this seed."""
    seed_globals(episode_seed + 2**31)


@contextmanager
def globals_put_back() -> Iterator[None]:
    before = global_states()
    try:
        yield
    finally:
        restore_global_states(before)


class SeededGlobals(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds the global generators at each reset, in case the environment ever draws from them."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.step = env.step  # type: ignore[method-assign]  # so that a step costs nothing more

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            seed_globals(seed, with_torch=False)  # a network's dropout may draw from torch's
        return self.env.reset(seed=seed, options=options)


class GlobalsCopy:
    """A private copy of the global generators."""

    def __init__(self) -> None:
        self.states = global_states()

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        with globals_put_back():
            restore_global_states(self.states)
            yield
            self.states = global_states()


class OwnGlobals(gym.Wrapper[Any, Any, Any, Any]):
    """Gives an environment that is known to use the global generators a copy of its own."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._generators = GlobalsCopy()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        with self._generators.swapped_in():
            if seed is not None:
                seed_globals(seed)
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        with self._generators.swapped_in():
            return self.env.step(action)
