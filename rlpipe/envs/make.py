"""Makes a Gymnasium environment, and explains why when it cannot."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym

from rlpipe.core.errors import ConfigError, install_extra, suggest
from rlpipe.envs import arcades

Env: TypeAlias = gym.Env[Any, Any]
FALLBACK_STEP_LIMIT = 500
_EXTRAS = ("box2d", "mujoco")


def own_step_limit(env_id: str) -> int | None:
    """The step limit that the id is registered with. It also explains an id that is unknown."""
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:  # TypeError: a relative name
            raise ConfigError(
                f"env.id: cannot import {module}: {error}. "
                f"Modules are found on Python's path, and in {Path.cwd()}."
            ) from error
    if (namespace := name.partition("/")[0]) in arcades.EXTRAS:
        try:
            arcades.register(namespace)
        except ImportError as error:
            extra = arcades.EXTRAS[namespace]
            raise ConfigError(
                f"env.id: {name} needs the {extra} extra. {install_extra(extra)}"
            ) from error
    if name not in gym.registry:
        family = name.rpartition("-v")[0] or name
        versions = [known for known in gym.registry if known.rpartition("-v")[0] == family]
        hint = f"Did you mean {versions[-1]}?" if versions else suggest(name, gym.registry)
        if not (versions or module):
            hint += f" For one of your own, write MODULE:{name}."
        raise ConfigError(f"env.id: no environment is called {name}. {hint}")
    spec = gym.registry[name]
    return spec.max_episode_steps or spec.kwargs.get("max_num_frames_per_episode")  # Atari's


def make_env(
    env_id: str, kwargs: dict[str, Any], wrappers: Sequence[Callable[[Env], Env]], step_limit: int
) -> Env:
    """The environment inside its wrappers, cut off after `step_limit` steps, or never for 0."""
    try:
        env = gym.make(env_id, max_episode_steps=step_limit or -1, **kwargs)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        entry_point = str(gym.spec(env_id.rpartition(":")[2]).entry_point)
        extra = next((e for e in _EXTRAS if entry_point.startswith(f"gymnasium.envs.{e}")), None)
        cause = f"it needs the {extra} extra. {install_extra(extra)}" if extra else error
        raise ConfigError(f"env.id: {env_id} cannot be loaded: {cause}") from error
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        if not kwargs:
            raise
        cause = str(error).partition(" was raised from")[0]
        raise ConfigError(f"env.kwargs: {env_id} refuses them: {cause}") from error
    if "MinAtar/" in env_id:
        env = arcades.ForgetLastAction(env)
    for wrap in wrappers:
        env = wrap(env)
    return env
