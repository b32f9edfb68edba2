"""A sweep file checked against the config schema: its tasks and its search space."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlpipe.config.coherence import idle_keys
from rlpipe.config.overrides import key_of
from rlpipe.config.schema import GROUPS, USER_MAPS, Config
from rlpipe.core import secrets
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import is_under
from rlpipe.tuning.jobs import scored_by, without_setup_warnings
from rlpipe.tuning.space import Parameter, Space, corner, definition
from rlpipe.tuning.spec import SweepFile
from rlpipe.tuning.task import FOR_EVERY_RUN, NOT_IN_TRIALS, Task, Values

_NOT_TUNABLE = (
    *("seed", "run", "tracking", "checkpoint", "gate", "publish", "weights"),
    *("eval.metric", "eval.goal", "env.metrics", *FOR_EVERY_RUN),
)

log = logging.getLogger(__name__)


class Plan:
    """A validated sweep. Its `base`, `variants` and `objective` are those of its first task."""

    def __init__(
        self,
        file: SweepFile,
        command: Sequence[str],
        manifest: Values | None = None,
        trust_code: bool = False,
    ) -> None:
        """`manifest` is that of the study which this continues, if there is one."""
        self.name, self.spec = file.name, file.spec
        self.command, self.trust_code = tuple(command), trust_code
        self.given, self.is_standard = file.given, file.is_standard
        self.tasks = [
            Task(file, lines, command, trust_code, None if number else manifest)
            for number, lines in enumerate(self.spec.tasks or [[]])
        ]
        first = self.tasks[0]
        self.base, self.variants, self.objective = first.base, first.variants, first.objective
        self._check_tasks(file)
        self.space: Space = {}
        for key, parameter in self.spec.params.items():
            try:
                self.space[key], *_ = [self._checked(key, parameter, own) for own in self.tasks]
            except ConfigError as error:
                raise file.error_at(f"params.{key}", error) from None
            # An earlier release's study has them in Optuna's labels, which cannot change.
            stored = manifest["definition"].get(f"params.{key}", {}) if manifest else {}
            if stored.get("choices") != parameter.choices:
                self.space[key] = self.space[key].hiding_credentials(key)
        self._warn()

    @property
    def has_requirements(self) -> bool:
        return any(task.base.config.gate.require for task in self.tasks)

    @property
    def can_prune(self) -> bool:
        """Whether scores at a rung show which trials are hopeless.

        The quickest setting may need the most steps, and several tasks' scale keeps changing.
        """
        return self.objective.name != "seconds_to_threshold" and len(self.tasks) == 1

    @property
    def first_rung(self) -> int:
        """The rung to train to first. In a race it is the last, unless a pause can end one."""
        spec = self.spec
        has_pruner = self.can_prune and spec.pruner != "none"
        can_end = has_pruner or spec.objective == "steps_to_threshold"
        return spec.rungs if spec.racing and not can_end else 1

    @property
    def score_label(self) -> str:
        """What a score is, for people."""
        scaled = f", scaled from 0 to 1 over {len(self.tasks)} tasks" if len(self.tasks) > 1 else ""
        return self.objective.label + scaled

    def _check_tasks(self, file: SweepFile) -> None:
        for lines in self.spec.tasks:
            if swept := sorted({*map(key_of, lines)} & self.spec.params.keys()):
                raise file.error_at("tasks", f"{swept[0]} is swept, so no task can set it")
        if len({(own.objective.sign, own.objective.scored_by) for own in self.tasks}) > 1:
            raise file.error_at(
                "tasks", "all need the same eval.goal, and trainers that score alike"
            )

    def _warn(self) -> None:
        config = self.base.config
        if config.run.dir or config.seed != Config().seed:
            log.warning("base: run.dir and seed have no effect. See the sweep's dir and seed.")
        if keys := [key for key in NOT_IN_TRIALS if _value(config.model_dump(), key)]:
            log.warning("base: trials run without %s. The winner's file has it.", ", ".join(keys))
        self._warn_about_idle_keys()
        if config.trainer.policy_file and self.spec.workers != 1 and _shares_policy_file(config):
            log.warning(
                "trainer.policy_file is outside {out}, so runs at the same time may take each "
                "other's policy. Have the script write to {out}, or set workers=1."
            )
        if "pruner" in self.given and self.spec.pruner != "none" and not self.can_prune:
            log.warning("pruner has no effect with several tasks, or with seconds_to_threshold.")
        is_lean = any(task.settings({}).config.eval != task.base.config.eval for task in self.tasks)
        if "lean_eval" in self.given and self.spec.lean_eval and not is_lean:
            log.warning("lean_eval has no effect here. docs/sweeps.md says when it applies.")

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

    def _checked(self, key: str, parameter: Parameter, task: Task) -> Parameter:
        """The parameter with the type that its key takes, if all its values suit the task."""
        if is_under(key, *_NOT_TUNABLE):
            raise ConfigError("it does not change what is learned, or is the sweep's own to set.")
        if (group := key.removesuffix(".name")) in GROUPS and key != group:
            raise ConfigError(f"sweep the group, as {group}: {{choices: [...]}}.")
        context = self._context(parameter)
        configs = [task.variants.settings(context | {key: x}).config for x in parameter.extremes]
        if not all(config.eval.enabled for config in configs):
            raise ConfigError("trials are scored by evaluations, which this would turn off.")
        if any(scored_by(own) != task.objective.scored_by for own in configs):
            raise ConfigError("it would change what scores a trial, so trials would not compare.")
        name, steps = task.objective.name, task.base.config.train.steps
        if name != "return" and any(config.train.steps != steps for config in configs):
            raise ConfigError(f"{name} needs one train.steps for all trials. Set it in the base.")
        if task.variants.is_group(key) or is_under(key, "env", "eval.env", "trainer"):
            for value in parameter.extremes:  # only making the environment shows if these fit
                with without_setup_warnings():
                    task.check(context | {key: value})
        if parameter.choices:
            return parameter
        validated = [_value(config.model_dump(), key) for config in configs]
        if not all(type(value) in (int, float) for value in validated):
            raise ConfigError("it is not a number. Give choices.")
        in_base = _value(task.base.config.model_dump(), key)  # a kwarg has no other type hint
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
        spec, (first, *others) = self.spec, [task.fixed_base() for task in self.tasks]
        return {
            **spec.model_dump(
                include={"seed", "seeds", "rungs", "objective", "racing", "lean_eval"}
            ),
            **({"tasks": [task.label for task in self.tasks]} if spec.tasks else {}),
            "threshold": self.objective.threshold,
            "storage": spec.storage and secrets.scrub(spec.storage),
            **{f"params.{key}": definition(self.space, key) for key in self.space},
            **{f"base.{key}": value for key, value in first.items()},
            **{
                f"task{number}.{key}": value
                for number, own in enumerate(others, 2)
                for key, value in own.items()
                if value != first.get(key)
            },
        }

    def baseline(self) -> Values:
        """The value that each swept parameter has in the base config, if it is used there."""
        public = self.base.in_use()
        return {key: _value(public, f"{key}.name" if key in GROUPS else key) for key in self.space}

    def first_trial(self) -> Values:
        """The base's values that the search begins with, as Optuna stores them."""
        if not (self.spec.racing or self.is_standard):
            return {}
        base = self.baseline()
        return {key: own.stored(base[key]) for key, own in self.space.items() if own.has(base[key])}


def _shares_policy_file(config: Config) -> bool:
    path = Path(config.trainer.folder, (config.trainer.policy_file or "").replace("{here}", "/"))
    return "{out}" not in str(path)


def _value(node: Any, key: str) -> Any:
    """The value at a dotted key, or None if there is none. A part of the key may index a list."""
    try:
        for part in key.split("."):
            node = node[int(part)] if isinstance(node, list | tuple) else node[part]
    except (LookupError, TypeError, ValueError):
        return None
    return node
