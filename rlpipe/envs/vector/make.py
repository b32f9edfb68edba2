"""Makes an environment's vectorised form, or a single environment from an id that has no other."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlpipe.core.errors import ConfigError
from rlpipe.envs.spaces import describe
from rlpipe.envs.vector.autoreset import Autoreset, Vector

_NO_LIMIT = 2**31 - 1
INSTEAD = "Set env.vector=false, which makes the copies separate instances."


def make_vector(
    spec: EnvSpec, count: int, kwargs: dict[str, Any], step_limit: int | None, seed: int
) -> Vector:
    """Calls the entry point as `gymnasium.make_vec` would. A `step_limit` of 0 or None is none."""
    create = _entry_point(spec)
    own: dict[str, Any] = {"seed": seed} if _takes_a_seed(spec) else {}
    if step_limit or spec.max_episode_steps:
        own["max_episode_steps"] = step_limit or _NO_LIMIT
    try:
        env: Vector = create(num_envs=count, **own | spec.kwargs | kwargs)
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        given = ", ".join(["num_envs", *own | spec.kwargs | kwargs])
        raise ConfigError(
            f"env.vector: the vectorised form of {spec.id} cannot be made with {given}: {error}. "
            f"{INSTEAD}"
        ) from error
    if not isinstance(env, gym.vector.VectorEnv):
        raise ConfigError(
            f"env.vector: the vector_entry_point of {spec.id} returned {env!r:.80}, and no "
            "gymnasium.vector.VectorEnv."
        )
    return env


def _entry_point(spec: EnvSpec) -> Any:
    if (entry_point := spec.vector_entry_point) is None:
        raise ConfigError(
            f"env.vector: {spec.id} has no vectorised form, which is registered as its "
            f"vector_entry_point. {INSTEAD}"
        )
    return entry_point if callable(entry_point) else load_env_creator(entry_point)


def _takes_a_seed(spec: EnvSpec) -> bool:
    """Whether it is seeded when it is made, as EnvPool is, which ignores `reset`'s seed."""
    return "seed" in inspect.signature(_entry_point(spec)).parameters


def check_same_spaces(vector: Vector, single: gym.Env[Any, Any]) -> None:
    """Refuses a vectorised form whose policy could not be judged in the single one."""
    seen, own_seen = vector.single_observation_space, single.observation_space
    acts, own_acts = vector.single_action_space, single.action_space
    if acts != own_acts or (seen != own_seen and describe(seen) != describe(own_seen)):
        raise ConfigError(
            f"env.vector: the vectorised form sees {seen!s:.100} and acts in {acts!s:.100}. The "
            f"single one, in which policies are judged, has {own_seen!s:.100} and "
            f"{own_acts!s:.100}. {INSTEAD}"
        )


def with_a_single_form(spec: EnvSpec, step_limit: int) -> EnvSpec:
    """Adds an entry point to a spec that has only a vectorised one, for evaluations and gates."""
    own_limit = step_limit if spec.max_episode_steps else None  # it may take none
    return replace(spec, entry_point=lambda **kwargs: _OneOfMany(spec, kwargs, own_limit))


class _OneOfMany(gym.Env[Any, Any]):
    """A vectorised form with one environment, as an ordinary environment."""

    def __init__(self, spec: EnvSpec, kwargs: dict[str, Any], step_limit: int | None) -> None:
        self._make = partial(make_vector, spec, 1, kwargs, step_limit)
        self._is_seeded_when_made = _takes_a_seed(spec)
        self._own = Autoreset(self._make(0), 1, masked=True)
        self.observation_space = self._own.env.single_observation_space
        self.action_space = self._own.env.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None and self._is_seeded_when_made:
            self.close()
            self._own = Autoreset(self._make(seed), 1, masked=True)
        observation, info = self._own.reset(seed)[0]
        return observation, dict(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        tick = self._own.step([action])
        ends = tick.terminated.item(), tick.truncated.item()
        return tick.observations[0], tick.rewards.item(), *ends, tick.infos[0]

    def close(self) -> None:
        self._own.env.close()
