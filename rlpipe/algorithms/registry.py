"""Finds an algorithm's options, and its code on a backend. That is imported only when needed."""

import importlib
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from rlpipe.agents.protocols import Actor, Learner
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.options import AgentOptions
from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State, Weights
from rlpipe.networks.spec import NetworkSpec

FOLDERS = ("dqn", "sac", "tqc", "td3", "ppo", "asynchronous", "auto")  # add a new one here
_MODULES = {"torch": "reference", "fused": "fused"}

# The choices of `agent=`. Each folder's `options.py` lists its own in `AGENTS`.
ALGORITHMS: dict[str, type[AgentOptions]] = {
    name: options
    for folder in FOLDERS
    for name, options in importlib.import_module(f"{__package__}.{folder}.options").AGENTS.items()
}


def has_backend(folder: str, backend: str) -> bool:
    # Both names can come from a stranger's policy file.
    is_known = folder in FOLDERS and backend in _MODULES
    return is_known and find_spec(f"{__package__}.{folder}.{_MODULES[backend]}") is not None


def make_learner(
    backend: str, blueprint: Blueprint, options: AgentOptions, rng: np.random.Generator
) -> Learner:
    learner: Learner = _module(options.LEARNERS, backend).Learner(blueprint, options, rng)
    return learner


def make_actor(
    backend: str, folder: str, spec: NetworkSpec, weights: Weights, head: State
) -> Actor:
    """An actor without its learner. `head` says what the network's outputs mean."""
    actor: Actor = _module(folder, backend).Actor(spec, weights, head)
    return actor


def _module(folder: str, backend: str) -> ModuleType:
    if not has_backend(folder, backend):
        raise ConfigError(f"rlpipe has no agent {folder} on a backend called {backend}.")
    return importlib.import_module(f"{__package__}.{folder}.{_MODULES[backend]}")
