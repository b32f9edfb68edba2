"""A sweep file checked against the config schema, and the jobs that follow from it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlpipe.config import stored_values
from rlpipe.config.coherence import idle_keys
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.schema import GROUPS, USER_MAPS, Config
from rlpipe.config.settings import Settings
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.config.variants import Variants
from rlpipe.core import secrets
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under
from rlpipe.envs import factories
from rlpipe.evaluation.criterion import Criterion
from rlpipe.runner import continuation, invocation
from rlpipe.trainers.function import registry
from rlpipe.tuning.jobs import Job, scored_by, without_setup_warnings
from rlpipe.tuning.objectives import Objective
from rlpipe.tuning.space import Parameter, Space, corner, definition
from rlpipe.tuning.spec import SweepFile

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
_OBJECTIVES = {"gate": ("return",), "training": ("return", "area")}  # without evaluations
_NOT_TUNABLE = (
    "seed",
    "run",
    "tracking",
    "checkpoint",
    "gate",
    "eval.metric",
    "eval.goal",
    "env.metrics",
    "publish",
    "weights",
    *_FOR_EVERY_RUN,
)

log = logging.getLogger(__name__)


class Plan:
    """A validated sweep: its base config, search space and objective."""

    def __init__(
        self,
        file: SweepFile,
        command: Sequence[str],
        manifest: Values | None = None,
        trust_code: bool = False,
    ) -> None:
        """`manifest` is that of the study which this continues, if there is one."""
        self.name, self.spec = file.path.stem, file.spec
        self.command, self.trust_code = tuple(command), trust_code
        self._file, self.given = file, file.given
        self.warnings: list[str] = []  # to give once the study is known to go on
        try:
            self.variants = Variants(self.spec.base, file.typed_base, self.spec.config_dir)
            self.base = self.variants.settings({})
            if manifest:
                self._keep_stored_base(manifest)
            self._check({})
        except ConfigError as error:
            raise file.error_at("base", error) from None
        config = self.base.config
        self._factory = factories.pack(config.env.id)
        self._loop = registry.pack(config.trainer.target)
        if config.run.dir or config.seed != Config().seed:
            log.warning("base: run.dir and seed have no effect. See the sweep's dir and seed.")
        if keys := [key for key in _NOT_IN_TRIALS if _value(config.model_dump(), key)]:
            log.warning("base: trials run without %s. The winner's file has it.", ", ".join(keys))
        self.objective = self._objective(config)
        self.space: Space = {}
        for key, parameter in self.spec.params.items():
            try:
                self.space[key] = self._checked_parameter(key, parameter)
            except ConfigError as error:
                raise file.error_at(f"params.{key}", error) from None
            # An earlier release's study has them in Optuna's labels, which cannot change.
            stored = manifest["definition"].get(f"params.{key}", {}) if manifest else {}
            if stored.get("choices") != parameter.choices:
                self.space[key] = self.space[key].hiding_credentials(key)
        self._warn_about_idle_keys()
        if config.trainer.policy_file and self.spec.workers != 1 and _shares_policy_file(config):
            log.warning(
                "trainer.policy_file is outside {out}, so runs at the same time may take each "
                "other's policy. Have the script write to {out}, or set workers=1."
            )

    def _check(self, values: Values) -> None:
        invocation.check(self.variants.settings(values | _FOR_CHECKS), trust_code=self.trust_code)

    def _keep_stored_base(self, manifest: Values) -> None:
        """Gives the base the defaults and preset values that it had when the study began."""
        definition, origin = manifest["definition"], self.variants.origin
        base = {k.removeprefix("base."): v for k, v in definition.items() if k.startswith("base.")}
        now, stored = map(stored_values.with_every_key, (_fixed_base(self.base), base))
        if stored_values.is_same_choice(origin, now, stored, manifest):
            given = {*origin.given, *manifest.get("given", ())}
            self.variants.stored_values = kept = stored_values.values_to_keep(now, stored, given)
            earlier = self.variants.settings({})
            if {*foreign_code(earlier.config)} <= {*foreign_code(self.base.config)}:
                self.base, self.warnings = earlier, stored_values.describe_kept(kept, now)
            else:  # a folder's own manifest never makes `sweep` import anything
                self.variants.stored_values = {}

    def _warn_about_idle_keys(self) -> None:
        """Warns of keys that have no effect, since the runs' own warnings are muted."""
        given = {"seed", *self.variants.origin.given, *self.space}
        # A key with no effect at both ends of the space is assumed to have none in between.
        with suppress(ConfigError):  # values that do not go together fail their own trials
            first, last = (
                list(idle_keys(self.variants.settings(corner(self.space, end)).config, given))
                for end in (0, -1)
            )
            for warning in filter(last.__contains__, first):
                log.warning("%s", warning)

    def _objective(self, config: Config) -> Objective:
        name, source = self.spec.objective, scored_by(config)
        if problem := _why_unscored(config):
            raise self._file.error_at("base", problem)
        if name not in _OBJECTIVES.get(source, (name,)):
            raise self._file.error_at(
                "objective",
                f"{name} needs evaluations, which trainer={config.trainer.name} has not. "
                f"Use {' or '.join(_OBJECTIVES[source])}",
            )
        if name != "return" and not config.train.steps:
            raise self._file.error_at("objective", f"{name} needs train.steps in the base")
        criterion = Criterion(config.eval.metric, config.eval.goal)
        if name != "steps_to_threshold":
            return Objective(name, None, criterion, source)
        bound = "min" if criterion.goal == "max" else "max"
        key, bar = "gate.min_return", config.gate.min_return if bound == "min" else None
        if not criterion.is_return:
            key = f"gate.require.{criterion.metric}.{bound}"
            bar = getattr(config.gate.require.get(criterion.metric), bound, None)
        threshold = config.early_stop.reward_threshold
        if (threshold := bar if threshold is None else threshold) is None:
            needs = f"early_stop.reward_threshold or {key}"
            raise self._file.error_at("objective", f"{name} needs {needs} in the base")
        return Objective(name, threshold, criterion)

    def _checked_parameter(self, key: str, parameter: Parameter) -> Parameter:
        if is_under(key, *_NOT_TUNABLE):
            raise ConfigError("it does not change what is learned, or is the sweep's own to set.")
        if (group := key.removesuffix(".name")) in GROUPS and key != group:
            raise ConfigError(f"sweep the group, as {group}: {{choices: [...]}}.")
        context = self._context(parameter)
        configs = [self.variants.settings(context | {key: x}).config for x in parameter.extremes]
        if not all(config.eval.enabled for config in configs):
            raise ConfigError("trials are scored by evaluations, which this would turn off.")
        if any(scored_by(own) != self.objective.scored_by for own in configs):
            raise ConfigError("it would change what scores a trial, so trials would not compare.")
        name, steps = self.objective.name, self.base.config.train.steps
        if name != "return" and any(config.train.steps != steps for config in configs):
            raise ConfigError(f"{name} needs one train.steps for all trials. Set it in the base.")
        if self.variants.is_group(key) or is_under(key, "env", "eval.env", "trainer"):
            for value in parameter.extremes:  # only making the environment shows if these fit
                with without_setup_warnings():
                    self._check(context | {key: value})
        if parameter.choices:
            return parameter
        validated = [_value(config.model_dump(), key) for config in configs]
        if not all(type(value) in (int, float) for value in validated):
            raise ConfigError("it is not a number. Give choices.")
        in_base = _value(self.base.config.model_dump(), key)  # a kwarg has no other type hint
        is_integer = (
            all(isinstance(value, int) for value in validated) and type(in_base) is not float
        )
        if is_integer and (parameter.step or 0) % 1:
            if not is_under(key, *USER_MAPS):
                raise ConfigError("it is a whole number, and step must be one too.")
            is_integer = False
        return parameter.typed(int if is_integer else float)

    def _context(self, parameter: Parameter) -> Values:
        """Values of the other parameters that satisfy this parameter's `when` conditions."""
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
        """The settings that must stay the same for a study's scores to be comparable."""
        spec = self.spec
        return {
            **{key: getattr(spec, key) for key in ("seed", "seeds", "rungs", "objective")},
            "threshold": self.objective.threshold,
            "storage": spec.storage and secrets.scrub(spec.storage),
            **{f"params.{key}": definition(self.space, key) for key in self.space},
            **{f"base.{key}": value for key, value in _fixed_base(self.base).items()},
        }

    def baseline(self) -> Values:
        """The value that each swept parameter has in the base config, if it is used there."""
        public = self.base.in_use()
        return {key: _value(public, f"{key}.name" if key in GROUPS else key) for key in self.space}

    def job(self, settings: Settings, seed: int, folder: Path, rung: int, gated: bool) -> Job:
        config = settings.config
        values = {"seed": seed, "run.dir": str(folder), **_FOR_EVERY_RUN}
        unit = "steps" if config.train.steps else "episodes"
        pause_at = replace(config.train.budget, **{unit: self.horizon(config, rung)})
        values = {
            key: x
            for key, x in values.items()
            if not is_under(key, *lacked_by(config.trainer.name))
        }
        if not gated and self.objective.scored_by == "gate" and config.gate.env.kwargs:
            settings = settings.with_values({"gate.env.kwargs": {}})  # kept for the last word
        elif not gated and self.objective.scored_by != "gate":
            values["gate.episodes"] = 0
        return Job(
            settings.replace(values),
            self.command,
            secrets.remembered(),
            pause_at,
            self._factory,
            self._loop,
            self.trust_code,
            str(Path.cwd()) if config.trainer.is_script else ".",
        )

    def horizon(self, config: Config, rung: int) -> int:
        """The steps at the end of a rung, or the episodes if the budget has no steps."""
        budget = config.train.budget
        total, unit = (budget.steps, "step") if budget.steps else (budget.episodes, "episode")
        assert total
        if self.objective.scored_by != "evaluations":  # nothing could score a part of the run
            return total
        share = total * rung / self.spec.rungs
        # End on a scheduled evaluation, which saves the extra one at the end of a run.
        fits = config.eval.unit == unit and config.eval.every * self.spec.rungs <= total
        grain = config.eval.every if fits else 1
        return total if rung == self.spec.rungs else max(int(share // grain) * grain, 1)


def _why_unscored(config: Config) -> str | None:
    source = scored_by(config)
    if source == "training" and not config.trainer.return_tag:
        return "nothing scores a trial. Set trainer.return_tag, or gate a trainer.policy_file"
    if source == "training" and config.eval.metric != "return":
        return "eval.metric is measured by the gate, which is off"
    if source == "gate" and not config.gate.episodes:
        return "trials are scored by the gate, which is off"
    if source == "evaluations" and not config.eval.enabled:
        return "trials are scored by evaluations, which are off"
    return None


def _shares_policy_file(config: Config) -> bool:
    path = Path(config.trainer.folder, (config.trainer.policy_file or "").replace("{here}", "/"))
    return "{out}" not in str(path)


def _fixed_base(base: Settings) -> Values:
    fixed = continuation.fixed_values(base) | flatten(vars(base.config.train.budget), "train.")
    return {key: value for key, value in fixed.items() if key != "seed"}


def _value(node: Any, key: str) -> Any:
    """The value at a dotted key, or None if there is none. A part of the key may index a list."""
    try:
        for part in key.split("."):
            node = node[int(part)] if isinstance(node, list | tuple) else node[part]
    except (LookupError, TypeError, ValueError):
        return None
    return node
