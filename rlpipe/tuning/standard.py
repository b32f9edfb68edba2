"""A sweep with no file: the agent's standard space, around the user's own values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from rlpipe.algorithms.search import Ranges
from rlpipe.config.schema import Config
from rlpipe.config.settings import Settings
from rlpipe.config.variants import Variants
from rlpipe.core.errors import ConfigError, install_extra
from rlpipe.core.secrets import scrub_message
from rlpipe.core.text import short_value
from rlpipe.core.trees import flatten, is_under
from rlpipe.runner.assembly.shapes import shape_of
from rlpipe.tuning import spec
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.space import Space, definition
from rlpipe.tuning.task import with_task

_HEADER = "# To change the search, edit a copy of this file, and run: rlpipe sweep COPY.yaml\n"


def load(overrides: Sequence[str]) -> spec.SweepFile:
    """The sweep that a file with the standard space would give, with `overrides` on top."""
    path = Path("the standard space")
    # The space depends on the base, so a first reading, with any parameter, gets that.
    typed = spec.from_values(path, {"params": {"seed": {"choices": [0]}}}, _no_params(overrides))
    tasks = [with_task(typed.spec.base, own) for own in typed.spec.tasks or [[]]]
    variants_of = partial(Variants, config_dir=typed.spec.config_dir, shape_of=shape_of)
    base = (variants := variants_of(tasks[0], tasks[0])).settings({})
    config = base.config
    ranges, defaults = _space_of(config)
    for lines in tasks[1:]:  # which may have another agent
        with suppress(ConfigError):  # the plan refuses it, and names the task
            theirs, _ = _space_of(other := variants_of(lines, lines).settings({}).config)
            if other.exploration.name != config.exploration.name:  # its rate means something else
                theirs = {key: x for key, x in theirs.items() if not is_under(key, "exploration")}
            ranges = {key: own for key, own in ranges.items() if key in theirs}
    now = defaults | flatten(base.in_use())
    is_timed = config.train.steps and config.eval.enabled
    values = {
        "base": [f"+{key}={x}" for key, x in defaults.items() if key not in flatten(base.public)],
        "params": {key: _including(own, now.get(key)) for key, own in ranges.items()},
        "objective": "area" if is_timed else "return",
        "lean_eval": True,
    }
    return spec.from_values(path, values, overrides, name=_name(base, variants))


def _no_params(overrides: Sequence[str]) -> list[str]:
    return [line for line in overrides if not line.lstrip("+").lower().startswith("params")]


def _space_of(config: Config) -> tuple[Ranges, dict[str, Any]]:
    """The ranges, and the default of each of their keys that the config need not hold."""
    values = flatten(config.model_dump()) | flatten(vars(config.train.budget), "train.")
    trainer = config.trainer
    if trainer.is_builtin and not config.agent.plug_in:
        return config.agent.search_space(values), {}
    if trainer.name == "sb3" and not re.search(r"[:.]", str(trainer.algorithm)):
        return _space_of_sb3(str(trainer.algorithm), values)
    subject = "An agent of your own" if trainer.is_builtin else f"trainer={trainer.name}"
    subject = "An algorithm of your own" if trainer.name == "sb3" else subject
    raise ConfigError(
        f"{subject} has no standard search space. Write a sweep file with its `params`, and run "
        "rlpipe sweep FILE."
    )


def _space_of_sb3(name: str, values: dict[str, Any]) -> tuple[Ranges, dict[str, Any]]:
    try:
        from rlpipe.runner.assembly.sb3_arguments import algorithm_class
    except ImportError as error:
        raise ConfigError(f"trainer=sb3: {error}. {install_extra('sb3')}") from None
    from rlpipe.trainers.sb3 import search

    ranges = search.search_space(algorithm := algorithm_class(name), values)
    defaults = flatten(search.default_arguments(algorithm), "trainer.kwargs.")
    return ranges, {key: defaults[key] for key in ranges}


def _including(parameter: dict[str, Any], value: Any) -> dict[str, Any]:
    """The parameter, widened if need be so that the base's value can be the first trial."""
    if choices := parameter.get("choices"):
        return {"choices": choices if value in (None, *choices) else [*choices, value]}
    if not isinstance(value, int | float):  # unused in the base, or a schedule
        return parameter
    low, high = min(parameter["low"], value), max(parameter["high"], value)
    return {"low": low, "high": high, "log": parameter.get("log", False) and low > 0}


def _name(base: Settings, variants: Variants) -> str:
    config = base.config
    own = f"{config.env.id}-{config.trainer.algorithm or config.agent.name}"
    return re.sub(r"[^\w.-]+", "-", variants.origin.experiment or own)[:200] + "-standard"


def as_file(plan: Plan) -> str:
    """The sweep as a file that gives the same search."""
    keys = plan.spec.model_dump(
        exclude={"base", "params", "tasks", "dir", "storage", "cluster"}, exclude_defaults=True
    )
    tasks = [list(map(scrub_message, task)) for task in plan.spec.tasks]
    content = {
        "base": list(map(scrub_message, plan.spec.base)),
        **({"tasks": tasks} if tasks else {}),
        **keys,
        **plan.spec.model_dump(include={"racing", "seeds", "pruner"}),  # their defaults vary
        "params": {key: definition(plan.space, key) for key in plan.space},
    }
    return _HEADER + yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=100)


def describe(space: Space) -> list[str]:
    """A line for each parameter, for the console."""
    width, lines = max(map(len, space)), []
    for key, own in space.items():
        if own.choices:
            values = ", ".join(map(short_value, own.public_choices))
        else:
            scale = ", on a log scale" if own.log else ""
            values = f"{short_value(own.low)} to {short_value(own.high)}{scale}"
        lines.append(f"  {key:<{width}}  {values}")
    return lines
