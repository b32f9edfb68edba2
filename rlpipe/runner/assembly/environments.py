"""Makes the environments that a config describes: for training, evaluation and clips."""

import logging
import warnings
from functools import partial
from typing import Any

from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, Env, make_env, own_step_limit
from rlpipe.runner.assembly import targets

_LIMIT = "max_episode_steps"  # a curriculum's stage may have this among its kwargs

log = logging.getLogger(__name__)


def stages(config: Config) -> list[dict[str, Any]]:
    """The environment's kwargs at each stage of the curriculum. Without one, there is one stage."""
    options, stages = config.extensions.curriculum, [dict[str, Any]()]
    if options.enabled:  # by default, its stages are growing step limits
        limit = config.env.step_limit or own_step_limit(config.env.id) or FALLBACK_STEP_LIMIT
        stages = options.stages or [*({_LIMIT: max(limit // n, 1)} for n in (20, 5)), {}]
    return [config.env.kwargs | stage for stage in stages]


def training_env(config: Config, warn: bool = True, stage: int = -1, bounded: bool = False) -> Env:
    """An environment to train in. A `bounded` one has a step limit even if training has none."""
    kwargs = stages(config)[stage]
    limit = kwargs.pop(_LIMIT, config.env.step_limit)
    if (limit is None or (bounded and not limit)) and not (limit := own_step_limit(config.env.id)):
        limit = _fallback_step_limit(config, "env.step_limit") if warn else FALLBACK_STEP_LIMIT
    return _env(config, kwargs, "env.wrappers", config.env.wrappers, limit)


def evaluation_env(config: Config, policy: Policy, **kwargs: Any) -> Env:
    """An environment to judge `policy` in. It is refused if the policy does not fit."""
    own, last = config.eval.env, stages(config)[-1]
    in_training = last.pop(_LIMIT, config.env.step_limit)
    limit = own.step_limit or in_training or own_step_limit(config.env.id)
    if limit is None and config.env.step_limit == 0:  # otherwise training has warned already
        limit = _fallback_step_limit(config, "eval.env.step_limit")
    key, wrappers = "env.wrappers", config.env.wrappers
    if own.wrappers is not None:
        key, wrappers = "eval.env.wrappers", own.wrappers
    env = _env(config, last | own.kwargs | kwargs, key, wrappers, limit or FALLBACK_STEP_LIMIT)
    try:
        policy.check(env)
    except ConfigError as error:
        env.close()
        raise ConfigError(f"eval.env: {error}") from error
    return env


def filming_env(config: Config, policy: Policy) -> Env:
    """The evaluation environment, made to draw itself into arrays."""
    from rlpipe.shipping import clip  # imports Pillow

    clip.without_a_display()
    try:
        with warnings.catch_warnings(action="ignore"):  # the error below says it better
            env = evaluation_env(config, policy, render_mode="rgb_array")
    except ConfigError as error:
        raise ConfigError(f"eval.video: {config.env.id} takes no render_mode=rgb_array.") from error
    clip.check_renders(env)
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
