"""Reads `trainer.algorithm`, `trainer.policy` and `trainer.kwargs` as SB3's classes and values."""

import pkgutil
import re
from contextlib import suppress
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers, noise, torch_layers
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.sb2_compat import rmsprop_tf_like
from stable_baselines3.common.utils import LinearSchedule

from rlpipe.config.trainer_keys import names_a_class
from rlpipe.core.errors import ConfigError, suggest
from rlpipe.envs.spaces import Space
from rlpipe.runner.assembly import targets
from rlpipe.trainers.sb3.search import default_arguments

_FAMILIES = OnPolicyAlgorithm, OffPolicyAlgorithm
ALGORITHMS: dict[str, type[BaseAlgorithm]] = {
    name: own
    for package in (stable_baselines3, sb3_contrib)
    for name, own in vars(package).items()
    # ARS is neither. It has no rollouts between which to evaluate and save.
    if isinstance(own, type) and issubclass(own, _FAMILIES)
}
_HOMES = (torch.nn, torch.optim, stable_baselines3, buffers, torch_layers, rmsprop_tf_like)
_LIBRARIES = ("torch.", "stable_baselines3", "sb3_contrib")
_NOISES = {
    "normal": noise.NormalActionNoise,
    "ornstein_uhlenbeck": noise.OrnsteinUhlenbeckActionNoise,
}
# SB3's arguments that a key of rlpipe's stands for.
_OURS = {
    "policy": "trainer.policy",
    "env": "env.id",
    "seed": "seed",
    "device": "device",
    "tensorboard_log": "tracking.tensorboard",
    "total_timesteps": "train.steps",
    "n_timesteps": "train.steps",
    "n_envs": "env.num_envs",
    "normalize": "env.normalize_observations and env.normalize_rewards",
}
SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")


def algorithm_class(name: str) -> type[BaseAlgorithm]:
    if not re.search(r"[:.]", name):
        by_letters = {known.lower(): own for known, own in ALGORITHMS.items()}
        if found := by_letters.get(re.sub(r"[-_]", "", name).lower()):
            return found
        hint = suggest(name, ALGORITHMS)
        if name.lower() == "her":
            hint = "Use SAC, TD3 or DQN, with trainer.kwargs.replay_buffer_class=HerReplayBuffer."
        raise ConfigError(f"trainer.algorithm: {name} is not known. {hint}")
    own = _class("trainer.algorithm", name)
    if not issubclass(own, _FAMILIES):
        raise ConfigError(f"trainer.algorithm: {name} is no on-policy or off-policy SB3 algorithm.")
    return own


def policy_class(algorithm: type[BaseAlgorithm], name: str | None, observations: Space) -> type:
    aliases = algorithm.policy_aliases
    if name is None:
        kind = "Cnn" if is_image_space(observations) else "Mlp"
        kind = "MultiInput" if isinstance(observations, spaces.Dict) else kind
        name = next((alias for alias in aliases if alias.startswith(kind)), f"{kind}Policy")
    if re.search(r"[:.]", name):
        return _class("trainer.policy", name)
    if found := {alias.lower(): own for alias, own in aliases.items()}.get(name.lower()):
        if isinstance(observations, spaces.Dict) and not name.lower().startswith("multiinput"):
            raise ConfigError(f"trainer.policy: {name} takes no Dict. Leave the key out.")
        return found
    raise ConfigError(
        f"trainer.policy: {algorithm.__name__} has no {name}. {suggest(name, aliases)}"
    )


def arguments(algorithm: type, given: dict[str, Any], actions: Space) -> dict[str, Any]:
    """`trainer.kwargs`, as the algorithm's constructor takes them."""
    defaults, converted = default_arguments(algorithm), {}
    for name, value in given.items():
        key = f"trainer.kwargs.{name}"
        if name in _OURS:
            raise ConfigError(f"{key}: use {_OURS[name]} instead.")
        if name not in defaults:
            known = defaults.keys() - _OURS.keys()
            raise ConfigError(f"{key}: {algorithm.__name__} has no {name}. {suggest(name, known)}")
        if isinstance(value, dict) and "_target_" in value:
            value = targets.create(key, value)
        elif name == "action_noise" and value is not None:
            value = _noise(key, value, actions)
        elif name in SCHEDULED and isinstance(value, dict | str):
            value = _schedule(key, value)
        elif name == "train_freq" and isinstance(value, list):
            value = tuple(value)
        else:
            value = _plain(key, _with_classes(key, value), defaults[name])
        converted[name] = value
    return converted


def _plain(key: str, value: Any, default: Any) -> Any:
    """A value of its default's type, since SB3 would fail on another only in mid-run."""
    if type(default) not in (bool, int, float) or value is None:
        return value
    if isinstance(value, str):  # a number in quotes
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) != isinstance(default, bool) or not isinstance(value, int | float):
        kind = "true or false" if isinstance(default, bool) else "a number"
        raise ConfigError(f"{key}={value}: must be {kind}.")
    return int(value) if type(default) is int and float(value).is_integer() else value


def _with_classes(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_classes(f"{key}.{name}", own) for name, own in value.items()}
    return _class(key, value) if isinstance(value, str) and names_a_class(key) else value


def _class(key: str, name: str) -> type:
    """A class by its import path. One of torch's or SB3's needs only its name."""
    short = name.removeprefix("nn.")
    found = next((getattr(home, short) for home in _HOMES if hasattr(home, short)), None)
    if found is None and not re.search(r"[:.]", short):
        raise ConfigError(
            f"{key}: neither torch nor SB3 has {name}. Name your own as module:Class."
        )
    try:
        found = found or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{key}: cannot import {name}: {error}.") from error
    if not isinstance(found, type):
        raise ConfigError(f"{key}: {name} is no class.")
    # A library's path needs no trust, so it must not lead to something that the library imports.
    if name.startswith(_LIBRARIES) and not found.__module__.startswith(_LIBRARIES):
        raise ConfigError(f"{key}: name it as {found.__module__}:{found.__name__}.")
    return found


def _noise(key: str, spec: Any, actions: Space) -> noise.ActionNoise:
    shape = "{type: normal, sigma: 0.1}, or with type: ornstein_uhlenbeck"
    if not isinstance(actions, spaces.Box):
        raise ConfigError(f"{key}: noise is for Box actions, and these are {actions}.")
    try:
        rest = {"mean": 0.0, **spec}
        kind = _NOISES[rest.pop("type", "normal").lower().replace("-", "_")]
        each = {name: np.full(actions.shape, rest.pop(name), float) for name in ("mean", "sigma")}
        made: noise.ActionNoise = kind(**each, **rest)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ConfigError(f"{key}: write {shape}.") from None
    return made


def _schedule(key: str, spec: dict[str, Any] | str) -> LinearSchedule:
    try:
        if isinstance(spec, str):  # as in RL Zoo's files
            spec = {"start": re.findall("^lin_(.*)", spec)[0]}
        rest = {"schedule": "linear", "end": 0, "end_fraction": 1, **spec}
        if rest.pop("schedule") == "linear":
            return LinearSchedule(**{name: float(value) for name, value in rest.items()})
    except (IndexError, TypeError, ValueError):
        pass
    raise ConfigError(f"{key}: write a number, or {{schedule: linear, start: 3e-4, end: 0}}.")
