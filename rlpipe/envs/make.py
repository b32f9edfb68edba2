"""Makes a Gymnasium environment, and explains why when it cannot."""

import difflib
import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import ClipAction, OrderEnforcing, TimeLimit

from rlpipe.core.errors import ConfigError, install_extra
from rlpipe.envs import arcades, factories
from rlpipe.envs.beneath import layers
from rlpipe.envs.vector.make import with_a_single_form

Env: TypeAlias = gym.Env[Any, Any]
FALLBACK_STEP_LIMIT = 500  # for an environment that has no limit, and does not end itself
SEARCH_STEPS = 100_000  # how far an episode is played to see whether it ends
_EXTRAS = ("box2d", "mujoco")


def own_step_limit(env_id: str) -> int | None:
    """The step limit that the id is registered with. It also explains an id that is unknown."""
    spec = find_spec(env_id)
    return spec.max_episode_steps or spec.kwargs.get("max_num_frames_per_episode")  # Atari's


def inner_step_limit(env: Env) -> int | None:
    """The step limit that an environment came with, as from a factory's own `gym.make`."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min((limit for limit in limits if limit <= SEARCH_STEPS), default=None)


def changed_inner_limit(env: Env) -> tuple[int, int] | None:
    """`inner_step_limit` and the usual limit, if its class is registered only with other ones."""
    kind, limit = type(env.unwrapped), inner_step_limit(env)
    entry_points = kind, f"{kind.__module__}:{kind.__name__}"
    specs = [spec for spec in gym.registry.values() if spec.entry_point in entry_points]
    usual = [spec.max_episode_steps for spec in specs if spec.max_episode_steps]
    return (limit, usual[-1]) if limit and usual and limit not in usual else None


def find_spec(env_id: str) -> EnvSpec:
    """The spec for a registered name, `module:name`, or `module:Class` without registration."""
    if env_id.startswith(factories.PREFIX) and env_id not in gym.registry:
        return factories.spec_of(env_id)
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
    if name in gym.registry:
        return gym.registry[name]
    if module and callable(maker := getattr(sys.modules[module], name, None)):
        if isinstance(maker, type) and issubclass(maker, gym.vector.VectorEnv):
            raise ConfigError(
                f"env.id: {name} is vectorised. Register an id with it as its vector_entry_point, "
                "and give that id with env.vector=true."
            )
        return EnvSpec(name, entry_point=env_id)
    raise ConfigError(f"env.id: no environment is called {name}. {_hint(module, name)}")


def _hint(module: str, name: str) -> str:
    family = name.rpartition("-v")[0] or name
    if versions := [known for known in gym.registry if known.rpartition("-v")[0] == family]:
        return f"Did you mean {versions[-1]}?"
    defined = vars(sys.modules[module]).items() if module else ()
    classes = [key for key, own in defined if isinstance(own, type) and issubclass(own, gym.Env)]
    near = difflib.get_close_matches(name, [*gym.registry, *classes], n=1)
    own = f"{module} neither registers nor defines it."
    if not module:
        own = f"For one of your own, write MODULE:{name}."
    return f"Did you mean {near[0]}? {own}" if near else own


def make_env(
    env_id: str, kwargs: dict[str, Any], wrappers: Sequence[Callable[[Env], Env]], step_limit: int
) -> tuple[Env, Env]:
    """The environment in its wrappers, and without them. A `step_limit` of 0 is none."""
    env = bare = _make_bare(env_id, kwargs, step_limit)
    for wrap in wrappers:
        env = wrap(env)
        if not isinstance(env, gym.Env):
            raise ConfigError(f"env.wrappers: one returned {env!r:.80}, and not an environment.")
        for layer in layers(env):
            # It declares that any action will do, but agents need the bounds to scale theirs.
            if isinstance(layer, ClipAction) and env.action_space == layer.action_space:
                env.action_space = layer.env.action_space
    return env, bare


def is_wrapped(env: Env, bare: Env) -> bool:
    """Whether it has wrappers beyond the usual, from the config or from whatever made it."""
    usual = TimeLimit, OrderEnforcing, arcades.ForgetLastAction
    return env is not bare or not all(isinstance(own, usual) for own in list(layers(env))[:-1])


def _make_bare(env_id: str, kwargs: dict[str, Any], step_limit: int) -> Env:
    spec = find_spec(env_id)
    own: dict[str, Any] = {"disable_env_checker": True}  # the probe says the same more plainly
    name = env_id if spec.id in gym.registry else spec
    if spec.entry_point is None and spec.vector_entry_point:
        name = with_a_single_form(spec, step_limit)
    try:
        env = gym.make(name, max_episode_steps=step_limit or -1, **own | kwargs)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        entry_point = str(spec.entry_point)
        extra = next((e for e in _EXTRAS if entry_point.startswith(f"gymnasium.envs.{e}")), None)
        cause = f"it needs the {extra} extra. {install_extra(extra)}" if extra else error
        raise ConfigError(f"env.id: {env_id} cannot be loaded: {cause}") from error
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        cause = str(error).partition(" was raised from")[0].partition(" See https:")[0]
        if "gymnasium.Env" in cause:
            raise ConfigError(f"env.id: {env_id} is no Gymnasium environment. {cause}") from error
        if not (kwargs or "required positional argument" in cause):
            raise
        raise ConfigError(f"env.kwargs: {env_id} refuses them: {cause}") from error
    return arcades.ForgetLastAction(env) if "MinAtar/" in env_id else env
