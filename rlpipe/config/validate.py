"""Checks a composed config, and explains what is wrong in the user's terms."""

import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rlpipe.algorithms.options import AgentOptions
from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.agent_keys import AGENT_KEYS
from rlpipe.config.schema import DEFAULTS, GROUPS, PLUGGABLE, USER_MAPS, Config
from rlpipe.core.errors import ConfigError, nearest, suggest
from rlpipe.core.secrets import is_secret
from rlpipe.core.text import shorten, snake_case
from rlpipe.core.trees import flatten, is_under

KEYS = (*flatten({**DEFAULTS, "agent": dict.fromkeys(AGENT_KEYS)}), *USER_MAPS)
# What other libraries call a key, where spelling alone would lead to the wrong one.
_KNOWN_AS = {
    "lr": "agent.step_size",
    "learning_rate": "agent.step_size",
    "gamma": "agent.discount",
    "net_arch": "agent.hidden",
    "max_grad_norm": "agent.gradient_limit",
    "buffer_size": "replay.capacity",
    "n_envs": "env.num_envs",
    "total_timesteps": "train.steps",
    "learning_starts": "train.warmup_steps",
    **{k: f"agent.{own}" for agent in ALGORITHMS.values() for k, own in agent.KNOWN_AS.items()},
}
_NEAR = 0.75  # the share of their letters that two names have in common
_LISTS = {"env.reward_clip": "[-1,1]", "agent.convolutions": "[[filters,kernel,stride]]"}


def unknown_key(key: str) -> ConfigError:
    spelled = snake_case(key).lower()
    leaf = spelled.rpartition(".")[2]
    if spelled in KEYS:
        return ConfigError(f"{key} is not a config key. Write it as {spelled}.")
    if meant := "+exp" if spelled == "experiment" else _KNOWN_AS.get(leaf):
        return ConfigError(f"{key} is not a config key. Did you mean {meant}?")
    same_leaf = [known for known in KEYS if known.rpartition(".")[2] == leaf]
    meant = nearest(spelled, same_leaf, 0) or _misspelt(spelled)
    hint = f"Did you mean {meant}?" if meant else "`rlpipe train --cfg job` shows a run's keys."
    return ConfigError(f"{key} is not a config key. {hint}")


def _misspelt(key: str) -> str | None:
    """The key or section that is near in each part. A shared `agent.` alone makes none near."""
    meant, known = list[str](), [own.split(".") for own in (*KEYS, "+exp")]
    for level, part in enumerate(key.split(".")):
        names = {own[level] for own in known if own[:level] == meant and len(own) > level}
        if not (name := nearest(part, names, _NEAR)):
            return None
        meant.append(name)
    return ".".join(meant)


def validate(values: dict[str, Any], shown: dict[str, Any]) -> Config:
    """The config, or a `ConfigError`. `shown` is `values` without secrets, for quoting."""
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        raise _explain(error.errors()[0], flatten(shown)) from None

    _check_plug_ins(config)
    agent, exploration = config.agent.name, config.exploration.name
    if exploration not in config.agent.EXPLORATIONS:
        choices = " or ".join(config.agent.EXPLORATIONS)
        raise ConfigError(
            f"exploration={exploration} does not fit {agent}. "
            f"Use {choices}, or leave the choice to agent={agent}."
        )
    return config


def validate_agent(values: dict[str, Any]) -> AgentOptions:
    """The `agent` section alone."""
    try:
        return Config.model_validate({"agent": values}).agent
    except ValidationError as error:
        raise _explain(error.errors()[0], flatten(values, "agent.")) from None


def _check_plug_ins(config: Config) -> None:
    for group in PLUGGABLE:
        section = getattr(config, group)
        if section.model_extra and not section.plug_in:
            raise _unknown_in(group, *next(iter(section.model_extra.items())))
        if section.plug_in and not isinstance(section.plug_in["_target_"], str):
            raise ConfigError(f"{group}._target_ must name a class, such as package.Class.")
    if config.replay.plug_in and config.replay.name != "uniform":
        raise ConfigError("replay._target_ takes the place of uniform replay. Add replay=uniform.")
    with_policy = {"agent.network": config.agent.network, "exploration": config.exploration.plug_in}
    for key, value in flatten(with_policy).items():
        if is_secret(key, value):
            raise ConfigError(f"{key} would be stored with the policy, so it cannot be a secret.")


def _unknown_in(section: str, typed: str, value: Any) -> ConfigError:
    if "." in typed:
        outer, _, rest = typed.partition(".")
        return ConfigError(f"{typed}: in a file, put `{rest}:` indented under `{outer}:`.")
    key = f"{section}.{typed}".lstrip(".")
    return unknown_key(next(iter(flatten({key: value})), key))


def _explain(error: ErrorDetails, shown: dict[str, Any]) -> ConfigError:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return _unknown_in(
            ".".join(map(str, error["loc"][:-1])), str(error["loc"][-1]), error["input"]
        )
    problem = error["msg"].removeprefix("Value error, ")
    if problem.startswith(f"{key}."):  # a check of a whole section names its keys itself
        return ConfigError(f"{problem}.")
    subject = shorten(f"{key}={shown[key]}") if key in shown else key
    if error["type"] == "too_long" and error["ctx"]["field_type"] == "List":
        return ConfigError(f"{key}: it is past the limit of {error['ctx']['max_length']} entries.")
    if error["type"] == "literal_error":
        options = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        return ConfigError(f"{subject} is not known. {suggest(str(shown.get(key)), options)}")
    if error["type"] == "model_type":
        hint = f"To choose one in a file, put `- override /{key}: NAME` under `defaults:`."
        if key not in GROUPS:
            hint = f"Set one of them, such as {next(k for k in KEYS if is_under(k, key))}."
        problem = f"it is a section of keys. {hint}"
    elif error["type"] in ("list_type", "tuple_type", "missing", "too_long"):
        problem = f"must be a list, such as {_LISTS.get(key, '[a,b]')}"
    problem = problem.replace("Input should", "must").replace("a valid integer", "a whole number")
    return ConfigError(f"{subject}: {problem.rstrip('.')}.")
