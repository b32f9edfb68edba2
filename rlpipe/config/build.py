"""Makes the parts of a run from its config. Nothing here writes a file."""

import logging
import warnings
from functools import partial
from typing import Any

from rlpipe.config import targets
from rlpipe.config.algorithms import ALGORITHMS
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.events import Callback
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, Env, make_env, own_step_limit
from rlpipe.envs.spaces import action_kind
from rlpipe.pipeline.policy import Snapshot

_LIMIT = "max_episode_steps"  # in a stage
_NO_AGENT_FITS = "No agent fits it: actions are Discrete, MultiDiscrete or a bounded Box."

log = logging.getLogger(__name__)


def stages(config: Config) -> list[dict[str, Any]]:
    """Of `env.kwargs`. Without a curriculum there is one, and by default it is of step limits."""
    options, stages = config.extensions.curriculum, [dict[str, Any]()]
    if options.enabled:
        limit = config.env.step_limit or own_step_limit(config.env.id) or FALLBACK_STEP_LIMIT
        stages = options.stages or [*({_LIMIT: max(limit // n, 1)} for n in (20, 5)), {}]
    return [config.env.kwargs | stage for stage in stages]


def training_env(config: Config, warn: bool = True, stage: int = -1, bounded: bool = False) -> Env:
    """A `bounded` one has a step limit even if training has none."""
    kwargs = stages(config)[stage]
    limit = kwargs.pop(_LIMIT, config.env.step_limit)
    if (limit is None or (bounded and not limit)) and not (limit := own_step_limit(config.env.id)):
        limit = _fallback_step_limit(config, "env.step_limit") if warn else FALLBACK_STEP_LIMIT
    env = _env(config, kwargs, "env.wrappers", config.env.wrappers, limit)
    agent, kind = config.agent.name, action_kind(env.action_space)
    if kind not in ALGORITHMS[agent].actions:
        env.close()
        fitting = [f"agent={name}" for name, known in ALGORITHMS.items() if kind in known.actions]
        hint = f"Use {' or '.join(fitting)}." if fitting else _NO_AGENT_FITS
        raise ConfigError(
            f"agent={agent} cannot act in {config.env.id}, whose actions are "
            f"{env.action_space}. {hint}"
        )
    return env


def evaluation_env(config: Config, like: Snapshot, **kwargs: Any) -> Env:
    own, last = config.eval.env, stages(config)[-1]
    in_training = last.pop(_LIMIT, config.env.step_limit)
    limit = own.step_limit or in_training or own_step_limit(config.env.id)
    if limit is None and config.env.step_limit == 0:  # otherwise training has warned already
        limit = _fallback_step_limit(config, "eval.env.step_limit")
    key, wrappers = "env.wrappers", config.env.wrappers
    if own.wrappers is not None:
        key, wrappers = "eval.env.wrappers", own.wrappers
    kwargs = last | own.kwargs | kwargs
    env = _env(config, kwargs, key, wrappers, limit or FALLBACK_STEP_LIMIT)
    if not like.fits(env):
        env.close()
        raise ConfigError(
            f"eval.env: the policy was not made for observations in {env.observation_space} and "
            f"actions in {env.action_space}. Keep the spaces that it was trained in."
        )
    like.check_unseen(env)
    return env


def filming_env(config: Config, like: Snapshot) -> Env:
    from rlpipe.pipeline import video  # imports Pillow

    video.without_a_display()
    try:
        with warnings.catch_warnings(action="ignore"):  # the error below says it better
            env = evaluation_env(config, like, render_mode="rgb_array")
    except ConfigError as error:
        raise ConfigError(f"eval.video: {config.env.id} takes no render_mode=rgb_array.") from error
    video.check_renders(env)
    return env


def _fallback_step_limit(config: Config, key: str) -> int:
    log.warning("%s has no step limit, so %s is %d.", config.env.id, key, FALLBACK_STEP_LIMIT)
    return FALLBACK_STEP_LIMIT


def _env(
    config: Config, kwargs: dict[str, Any], key: str, wrappers: list[dict[str, Any]], limit: int
) -> Env:
    own_step_limit(config.env.id)  # explains an unknown id
    wrap = [partial(targets.create, key, spec) for spec in wrappers]
    return make_env(config.env.id, kwargs, wrap, int(limit))


def callbacks(config: Config) -> list[Callback]:
    made = []
    for name, spec in config.callbacks.items():
        if spec is not None:
            made.append(targets.create(f"callbacks.{name}", spec))
            if not isinstance(made[-1], Callback):
                raise ConfigError(f"callbacks.{name}: {spec['_target_']} is no rlpipe.Callback.")
    return made
