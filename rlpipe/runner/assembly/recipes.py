"""Which kwargs, wrappers and step limit a config gives training, evaluation and the gate."""

from typing import Any, NamedTuple

from rlpipe.config.schema import Config
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, own_step_limit
from rlpipe.envs.task_metrics import MetricPlan

_LIMIT = "max_episode_steps"  # a curriculum's stage may have this among its kwargs


class Recipe(NamedTuple):
    """All that decides how an environment is made."""

    kwargs: dict[str, Any]
    wrappers: list[dict[str, Any]]
    step_limit: int | None  # None if neither the user nor the environment has one; 0 for no limit
    is_judged: bool = False

    def is_like(self, other: "Recipe") -> bool:
        return (self.kwargs, self.wrappers) == (other.kwargs, other.wrappers)


def stages(config: Config) -> list[dict[str, Any]]:
    """The environment's kwargs at each stage of the curriculum. Without one, there is one stage."""
    options, stages = config.extensions.curriculum, [dict[str, Any]()]
    if options.enabled:  # by default, its stages are growing step limits
        limit = config.env.step_limit or own_step_limit(config.env.id) or FALLBACK_STEP_LIMIT
        stages = options.stages or [*({_LIMIT: max(limit // n, 1)} for n in (20, 5)), {}]
    return [config.env.kwargs | stage for stage in stages]


def training_recipe(config: Config, stage: int = -1) -> Recipe:
    kwargs = stages(config)[stage]
    limit = kwargs.pop(_LIMIT, config.env.step_limit)
    limit = own_step_limit(config.env.id) if limit is None else int(limit)
    return Recipe(kwargs, config.env.wrappers, limit)


def evaluation_recipe(config: Config) -> Recipe:
    own, training = config.eval.env, training_recipe(config)
    limit = own.step_limit or training.step_limit or own_step_limit(config.env.id)
    wrappers = training.wrappers if own.wrappers is None else own.wrappers
    return Recipe(training.kwargs | own.kwargs, wrappers, limit, is_judged=True)


def gate_recipe(config: Config) -> Recipe:
    recipe = evaluation_recipe(config)
    return recipe._replace(kwargs=recipe.kwargs | config.gate.env.kwargs)


def metric_plan(config: Config) -> MetricPlan:
    bars = {name: (own.min, own.max) for name, own in config.gate.require.items()}
    return MetricPlan(config.env.metrics, config.metric_names, bars)
