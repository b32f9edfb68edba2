"""Makes the parts of a run from its config. Nothing here writes a file."""

import logging
from functools import partial
from typing import Any

from rlpipe.config import targets
from rlpipe.config.algorithms import ALGORITHMS
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.events import Callback
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, Env, make_env, own_step_limit
from rlpipe.envs.spaces import action_kind
from rlpipe.pipeline.backends import has_cuda
from rlpipe.pipeline.policy import Snapshot

_ACTION_KINDS = {name: algorithm.actions for name, algorithm in ALGORITHMS.items()}

log = logging.getLogger(__name__)


def choose_backend(config: Config) -> tuple[str, str, str]:
    """The backend, the device, and why."""
    if config.device == "cuda" and config.backend == "fused":
        raise ConfigError("backend=fused runs on a CPU only. Use backend=torch with device=cuda.")
    if config.device == "cuda" and not has_cuda():
        raise ConfigError("device=cuda: torch finds no GPU here. Use device=cpu.")
    torch_only = [f"agent.{key}" for key in ("noisy", "categorical") if getattr(config.agent, key)]
    if torch_only and config.backend == "fused":
        raise ConfigError(f"backend=fused lacks {' and '.join(torch_only)}. Use backend=auto.")
    if torch_only or config.backend == "torch":
        device = "cuda" if config.device != "cpu" and has_cuda() else "cpu"
        reason = f"{torch_only[0]} needs it" if torch_only else "backend=torch was asked for"
        return "torch", device, reason
    if config.device == "cuda":
        return "torch", "cuda", "device=cuda needs it"
    if config.threads > 1:
        log.warning("threads: no effect, since the fused backend uses one. See backend=torch.")
    if config.backend == "fused":
        return "fused", "cpu", "backend=fused was asked for"
    return "fused", "cpu", f"it covers {config.agent.name} with MLPs on a CPU"


def training_env(config: Config) -> Env:
    limit = config.env.step_limit
    if limit is None:
        limit = own_step_limit(config.env.id) or _fallback_step_limit(config, "env.step_limit")
    env = _env(config, config.env.kwargs, "env.wrappers", config.env.wrappers, limit)
    agent, kind = config.agent.name, action_kind(env.action_space)
    if kind != _ACTION_KINDS[agent]:
        env.close()
        fitting = [f"agent={name}" for name, fits in _ACTION_KINDS.items() if fits == kind]
        needs = "; ".join(f"{name} needs {fits}" for name, fits in _ACTION_KINDS.items())
        hint = f"Use {' or '.join(fitting)}." if fitting else f"No agent fits it: {needs}."
        raise ConfigError(
            f"agent={agent} cannot act in {config.env.id}, whose actions are "
            f"{env.action_space}. {hint}"
        )
    return env


def evaluation_env(config: Config, like: Snapshot) -> Env:
    own = config.eval.env
    limit = own.step_limit or config.env.step_limit or own_step_limit(config.env.id)
    if limit is None and config.env.step_limit == 0:  # otherwise training has warned already
        limit = _fallback_step_limit(config, "eval.env.step_limit")
    key, wrappers = "env.wrappers", config.env.wrappers
    if own.wrappers is not None:
        key, wrappers = "eval.env.wrappers", own.wrappers
    env = _env(config, config.env.kwargs | own.kwargs, key, wrappers, limit or FALLBACK_STEP_LIMIT)
    if not like.fits(env):
        env.close()
        raise ConfigError(
            f"eval.env: the policy was not made for observations in {env.observation_space} and "
            f"actions in {env.action_space}. Keep the spaces that it was trained in."
        )
    return env


def _fallback_step_limit(config: Config, key: str) -> int:
    log.warning("%s has no step limit, so %s is %d.", config.env.id, key, FALLBACK_STEP_LIMIT)
    return FALLBACK_STEP_LIMIT


def _env(
    config: Config, kwargs: dict[str, Any], key: str, wrappers: list[dict[str, Any]], limit: int
) -> Env:
    own_step_limit(config.env.id)  # explains an unknown id
    wrap = [partial(targets.create, key, spec) for spec in wrappers]
    return make_env(config.env.id, kwargs, wrap, limit)


def callbacks(config: Config) -> list[Callback]:
    made = []
    for name, spec in config.callbacks.items():
        if spec is not None:
            made.append(targets.create(f"callbacks.{name}", spec))
            if not isinstance(made[-1], Callback):
                raise ConfigError(f"callbacks.{name}: {spec['_target_']} is no rlpipe.Callback.")
    return made
