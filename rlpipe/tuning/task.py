"""One problem that a sweep's trials are scored on: its config, its objective and its jobs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlpipe.config import stored_values
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.overrides import key_of
from rlpipe.config.schema import Config
from rlpipe.config.settings import Settings
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.config.variants import Variants
from rlpipe.core import secrets
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under
from rlpipe.envs import factories
from rlpipe.runner import continuation, preparation
from rlpipe.runner.assembly.shapes import remembering_shapes
from rlpipe.trainers.function import registry
from rlpipe.tuning.jobs import Job
from rlpipe.tuning.lean_evaluation import lean_evaluation
from rlpipe.tuning.objectives import objective_of
from rlpipe.tuning.spec import SweepFile

Values = dict[str, Any]
NOT_IN_TRIALS = {
    "publish.model_name": None,
    "weights.persist": None,
    "gate.baseline": None,
    "eval.video": False,
}
# The study has one MLflow run for each trial, and needs only each run's best policy.
FOR_EVERY_RUN = {
    "tracking.enabled": False,
    "train.log_frequency": 0,
    "train.max_seconds": None,
    "checkpoint.keep_best": 0,
    **NOT_IN_TRIALS,
}


class Task:
    def __init__(
        self,
        file: SweepFile,
        lines: Sequence[str],
        command: Sequence[str],
        trust_code: bool,
        manifest: Values | None = None,
    ) -> None:
        """`lines` go on top of the base. `manifest` is that of the study which this continues."""
        spec, self._command, self._trust_code = file.spec, tuple(command), trust_code
        self._lines = lines
        self.warnings: list[str] = []  # to give once the study is known to go on
        self._rungs, self._wants_lean_eval = spec.rungs, spec.lean_eval
        try:
            base, typed = with_task(spec.base, lines), with_task(file.typed_base, lines)
            self.variants = Variants(base, typed, spec.config_dir, remembering_shapes())
            self.base = self.variants.settings({})
            if manifest:
                self._keep_stored_base(manifest)
            self.check({})
        except ConfigError as error:
            if lines:
                raise file.error_at("tasks", f"with {self.label}: {error}") from None
            raise file.error_at("base", error) from None
        config = self.base.config
        self._factory = factories.pack(config.env.id)
        self._loop = registry.pack(config.trainer.target)
        self.objective = objective_of(file, config)

    @property
    def label(self) -> str:
        return " ".join(map(secrets.scrub_message, self._lines))

    def settings(self, values: Values) -> Settings:
        """What the sweep's own runs of these values train with."""
        settings, objective = self.variants.settings(values), self.objective
        is_area_of_evaluations = (objective.name, objective.scored_by) == ("area", "evaluations")
        if self._wants_lean_eval and is_area_of_evaluations:
            given = {*self.variants.origin.given, *values}
            return settings.replace(lean_evaluation(settings.config, given, self._rungs))
        return settings

    def check(self, values: Values) -> None:
        """Refuses values that `train` would, by building a run's parts."""
        settings = self.variants.settings(values | {"run.dir": None, **NOT_IN_TRIALS})
        preparation.check(settings, trust_code=self._trust_code)

    def fixed_base(self) -> Values:
        """The values that must stay the same for a study's scores to be comparable."""
        budget = flatten(vars(self.base.config.train.budget), "train.")
        fixed = continuation.fixed_values(self.base) | budget
        return {key: value for key, value in fixed.items() if key != "seed"}

    def _keep_stored_base(self, manifest: Values) -> None:
        """Gives the base the defaults and preset values that it had when the study began."""
        definition, origin = manifest["definition"], self.variants.origin
        base = {k.removeprefix("base."): v for k, v in definition.items() if k.startswith("base.")}
        now, stored = map(stored_values.with_every_key, (self.fixed_base(), base))
        if stored_values.is_same_choice(origin, now, stored, manifest):
            given = {*origin.given, *manifest.get("given", ())}
            self.variants.stored_values = kept = stored_values.values_to_keep(now, stored, given)
            earlier = self.variants.settings({})
            if {*foreign_code(earlier.config)} <= {*foreign_code(self.base.config)}:
                self.base, self.warnings = earlier, stored_values.describe_kept(kept, now)
            else:  # a folder's own manifest never makes `sweep` import anything
                self.variants.stored_values = {}

    def job(
        self,
        settings: Settings,
        seed: int,
        folder: Path,
        rung: int,
        gated: bool,
        max_seconds: float | None,
    ) -> Job:
        """The job of one seed up to `rung`. If `gated`, the run ends with the user's own gate."""
        config, objective = settings.config, self.objective
        values: Values = {"seed": seed, "run.dir": str(folder), **FOR_EVERY_RUN}
        values["train.max_seconds"] = max_seconds
        if objective.name == "seconds_to_threshold":  # its whole time is then its score
            stop = {"reward_threshold": objective.threshold, "confirmations": 1, "monitor": "eval"}
            values |= flatten(stop, "early_stop.")
        unit = "steps" if config.train.steps else "episodes"
        pause_at = replace(config.train.budget, **{unit: self.horizon(config, rung)})
        values = {
            key: x
            for key, x in values.items()
            if not is_under(key, *lacked_by(config.trainer.name))
        }
        if not gated and objective.scored_by == "gate" and config.gate.env.kwargs:
            settings = settings.with_values({"gate.env.kwargs": {}})  # held out until scoring
        elif not gated and objective.scored_by != "gate":
            values["gate.episodes"] = 0
        return Job(
            settings.replace(values),
            self._command,
            secrets.remembered(),
            pause_at,
            self._factory,
            self._loop,
            self._trust_code,
            str(Path.cwd()) if config.trainer.is_script else ".",
        )

    def horizon(self, config: Config, rung: int) -> int:
        """The steps at the end of a rung, or the episodes if the budget has no steps."""
        budget = config.train.budget
        total, unit = (budget.steps, "step") if budget.steps else (budget.episodes, "episode")
        assert total
        if self.objective.scored_by != "evaluations":  # nothing could score a part of the run
            return total
        share = total * rung / self._rungs
        # End on a scheduled evaluation, which saves the extra one at the end of a run.
        fits = config.eval.unit == unit and config.eval.every * self._rungs <= total
        grain = config.eval.every if fits else 1
        return total if rung == self._rungs else max(int(share // grain) * grain, 1)


def with_task(base: Sequence[str], lines: Sequence[str]) -> list[str]:
    """The base's overrides, with a task's in place of those for the same keys."""
    keys = set(map(key_of, lines))
    return [*(line for line in base if key_of(line) not in keys), *lines]
