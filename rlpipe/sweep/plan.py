"""A sweep file checked against the config schema, and the jobs that follow from it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlpipe.config.coherence import idle_keys
from rlpipe.config.schema import USER_MAPS, Config
from rlpipe.config.settings import Settings
from rlpipe.config.validate import GROUPS
from rlpipe.config.variants import Variants
from rlpipe.core import secrets
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under
from rlpipe.runner import continuation, invocation
from rlpipe.sweep.jobs import Job, muted
from rlpipe.sweep.objectives import Objective
from rlpipe.sweep.space import Parameter, Space, corner
from rlpipe.sweep.spec import SweepFile

Values = dict[str, Any]
_NOT_IN_TRIALS = {
    "publish.model_name": None,
    "weights.persist": None,
    "gate.baseline": None,
    "eval.video": False,
}
# The study has one MLflow run for each trial, and needs only each run's best policy.
_FOR_EVERY_RUN = {
    "tracking.enabled": False,
    "train.log_frequency": 0,
    "train.max_seconds": None,
    "checkpoint.keep_best": 0,
    **_NOT_IN_TRIALS,
}
_FOR_CHECKS = {"run.dir": None, **_NOT_IN_TRIALS}
_NOT_TUNABLE = (
    "seed",
    "run",
    "tracking",
    "checkpoint",
    "gate",
    "publish",
    "weights",
    *_FOR_EVERY_RUN,
)

log = logging.getLogger(__name__)


class Plan:
    def __init__(self, file: SweepFile, command: Sequence[str]) -> None:
        self.name, self.spec = file.path.stem, file.spec
        self.command = tuple(command)
        self._file = file
        try:
            self.variants = Variants(self.spec.base, self.spec.config_dir)
            self.base = self.variants.settings({})
            invocation.check(self.variants.settings(_FOR_CHECKS))
        except ConfigError as error:
            raise file.refuse("base", error) from None
        config = self.base.config
        if config.run.dir or config.seed != Config().seed:
            log.warning("base: run.dir and seed have no effect. See the sweep's dir and seed.")
        if keys := [key for key in _NOT_IN_TRIALS if _value(config.model_dump(), key)]:
            log.warning("base: trials run without %s. The winner's file has it.", ", ".join(keys))
        self.objective = self._objective(config)
        self.space: Space = {}
        for key, parameter in self.spec.params.items():
            try:
                self.space[key] = self._checked(key, parameter)
            except ConfigError as error:
                raise file.refuse(f"params.{key}", error) from None
        self._warn_about_idle_keys()

    def _warn_about_idle_keys(self) -> None:
        """Runs are muted. What is idle at both ends of the space is taken to be idle throughout."""
        with suppress(ConfigError):  # values that do not go together fail their own trials
            first, last = (
                list(idle_keys(self.variants.settings(corner(self.space, end)).config))
                for end in (0, -1)
            )
            for warning in filter(last.__contains__, first):
                log.warning("%s", warning)

    def _objective(self, config: Config) -> Objective:
        name = self.spec.objective
        if not config.eval.enabled:
            raise self._file.refuse("base", "trials are scored by evaluations, which are off")
        if name != "return" and not config.train.steps:
            raise self._file.refuse("objective", f"{name} needs train.steps in the base")
        if name != "steps_to_threshold":
            return Objective(name)
        threshold = config.early_stop.reward_threshold
        if (threshold := config.gate.min_return if threshold is None else threshold) is None:
            needs = "early_stop.reward_threshold or gate.min_return"
            raise self._file.refuse("objective", f"{name} needs {needs} in the base")
        return Objective(name, threshold)

    def _checked(self, key: str, parameter: Parameter) -> Parameter:
        if is_under(key, *_NOT_TUNABLE):
            raise ConfigError("it does not change what is learned, or is the sweep's own to set.")
        if (group := key.removesuffix(".name")) in GROUPS and key != group:
            raise ConfigError(f"sweep the group, as {group}: {{choices: [...]}}.")
        context = self._context(parameter)
        configs = [self.variants.settings(context | {key: x}).config for x in parameter.extremes]
        if not all(config.eval.enabled for config in configs):
            raise ConfigError("trials are scored by evaluations, which this would turn off.")
        name, steps = self.objective.name, self.base.config.train.steps
        if name != "return" and any(config.train.steps != steps for config in configs):
            raise ConfigError(f"{name} needs one train.steps for all trials. Set it in the base.")
        if self.variants.is_group(key) or is_under(key, "env", "eval.env"):
            for value in parameter.extremes:  # only making the environment shows if these fit
                with muted():
                    invocation.check(self.variants.settings(context | {key: value} | _FOR_CHECKS))
        if parameter.choices:
            return parameter
        validated = [_value(config.model_dump(), key) for config in configs]
        if not all(type(value) in (int, float) for value in validated):
            raise ConfigError("it is not a number. Give choices.")
        in_base = _value(self.base.config.model_dump(), key)  # the only type that a kwarg has
        whole = all(isinstance(value, int) for value in validated) and type(in_base) is not float
        if whole and (parameter.step or 0) % 1:
            if not is_under(key, *USER_MAPS):
                raise ConfigError("it is a whole number, and step must be one too.")
            whole = False
        return parameter.typed(int if whole else float)

    def _context(self, parameter: Parameter) -> Values:
        """Other parameters' values under which this one applies."""
        context: Values = {}
        for other, allowed in parameter.conditions.items():
            choices = self.space[other].choices if other in self.space else None
            if not choices:
                raise ConfigError(f"when: {other} must be a parameter with choices, listed above.")
            if not allowed or any(value not in choices for value in allowed):
                raise ConfigError(f"when: list one or more of the choices for {other}, {choices}.")
            context |= self._context(self.space[other]) | {other: allowed[0]}
        return context

    def definition(self) -> Values:
        """What must stay the same for a study's scores to be comparable."""
        spec, config = self.spec, self.base.config
        fixed = continuation.fixed_values(self.base) | flatten(vars(config.train.budget), "train.")
        return {
            **{key: getattr(spec, key) for key in ("seed", "seeds", "rungs", "objective")},
            "threshold": self.objective.threshold,
            "storage": spec.storage and secrets.scrub(spec.storage),
            **{
                f"params.{key}": p.model_dump(exclude_defaults=True)
                for key, p in self.space.items()
            },
            **{f"base.{key}": value for key, value in fixed.items() if key != "seed"},
        }

    def baseline(self) -> Values:
        """The base's own values for the parameters."""
        public = self.base.public
        return {key: _value(public, f"{key}.name" if key in GROUPS else key) for key in self.space}

    def job(self, settings: Settings, seed: int, folder: Path, rung: int, gated: bool) -> Job:
        config = settings.config
        values = {"seed": seed, "run.dir": str(folder), **_FOR_EVERY_RUN}
        budget = "train.steps" if config.train.steps else "train.episodes"
        values[budget] = self.horizon(config, rung)
        if not gated:
            values["gate.episodes"] = 0
        return Job(settings.replace(values), self.command, secrets.remembered())

    def horizon(self, config: Config, rung: int) -> int:
        """The steps at the end of a rung, or the episodes if the budget has no steps."""
        budget = config.train.budget
        total, unit = (budget.steps, "step") if budget.steps else (budget.episodes, "episode")
        assert total
        share = total * rung / self.spec.rungs
        # Ending on an evaluation spares the extra one that ends every run.
        fits = config.eval.unit == unit and config.eval.every * self.spec.rungs <= total
        grain = config.eval.every if fits else 1
        return total if rung == self.spec.rungs else max(int(share // grain) * grain, 1)


def _value(node: Any, key: str) -> Any:
    """None if there is none. A part of the key may index a list."""
    try:
        for part in key.split("."):
            node = node[int(part)] if isinstance(node, list | tuple) else node[part]
    except (LookupError, TypeError, ValueError):
        return None
    return node
