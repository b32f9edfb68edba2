"""Trains trials a rung (a share of the budget) at a time, pruning on the mean over seeds."""

import re
import time
import warnings
from collections.abc import Callable
from statistics import fmean

from optuna import Study, Trial
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from rlpipe.core.errors import ConfigError
from rlpipe.core.files import write_json
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tuning import space
from rlpipe.tuning.dispatch import Cohort, Dispatcher, delete_replay
from rlpipe.tuning.jobs import last_line
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.study import take_trial

_EARLY_TRIALS = 5


class SweepFailed(Exception):
    """The sweep cannot give a winner. The message says why."""


class Tuning:
    """Runs the trials. Its state is all in the study and run folders, so any kill is safe."""

    def __init__(
        self,
        plan: Plan,
        study: Study,
        storage: BaseStorage,
        folder: StudyFolder,
        dispatcher: Dispatcher,
        on_finished: Callable[[FrozenTrial], None],
    ) -> None:
        self._plan, self._study, self._storage = plan, study, storage
        self._folder = folder
        self._dispatcher = dispatcher
        self._on_finished = on_finished
        self._trials: dict[Cohort, Trial] = {}
        self._anything_worked = False
        self._early_errors: list[str] = []
        self._stored_lowest = dispatcher.lowest = study.user_attrs.get("lowest_return")

    def run(self, on_tick: Callable[[], None]) -> None:
        stored, dispatcher = self._study.get_trials(deepcopy=False), self._dispatcher
        self._anything_worked = any(trial.intermediate_values for trial in stored)
        for trial in stored:
            if trial.state == TrialState.RUNNING:
                self._start(trial.number, trial.last_step or 0, is_new=False)
            else:
                delete_replay(self._folder.trial(trial.number))
        asked = len(stored)
        while asked < self._plan.spec.trials or not dispatcher.is_idle:
            if asked < self._plan.spec.trials and dispatcher.has_room:
                self._start(asked, 0, is_new=True)
                asked += 1
            else:
                for cohort in dispatcher.advance():
                    self._prune_or_promote(cohort)
            on_tick()

    def _start(self, number: int, rungs_reported: int, is_new: bool) -> None:
        plan = self._plan
        trial = take_trial(self._study, self._storage, plan.spec, number, is_new)
        try:
            settings = plan.variants.settings(space.suggest(plan.space, trial))
        except ConfigError as error:  # values that are each valid, but not together
            self._finish(trial, TrialState.FAIL, error=f"ConfigError: {error}")
            return
        rung = max(rungs_reported, 1)
        cohort = Cohort(settings, self._folder.trial(number), plan.spec.seed_set("tune"), rung)
        # A kill can fall between a report and pruning, so only a larger budget proves promotion.
        if cohort.largest_budget() > plan.horizon(settings.config, rung):
            cohort.rung += 1
        self._trials[cohort] = trial
        self._dispatcher.add(cohort)

    def _prune_or_promote(self, cohort: Cohort) -> None:
        trial, lowest = self._trials.pop(cohort), self._dispatcher.lowest
        divergences = [run.error for run in cohort.runs.values() if run.status == "diverged"]
        if cohort.error or (divergences and lowest is None):  # with no return seen, no score either
            self._finish(trial, TrialState.FAIL, cohort, cohort.error or divergences[0])
            return
        unscored = sum(run.is_unscored for run in cohort.runs.values())
        if unscored and lowest is None and cohort.rung == self._plan.spec.rungs:
            error = f"No episode had a finite {self._plan.objective.criterion.metric} to score."
            self._finish(trial, TrialState.FAIL, cohort, error)
            return
        if unscored or "unscored" in trial.user_attrs:
            trial.set_user_attr("unscored", unscored)
        if lowest != self._stored_lowest:
            self._study.set_user_attr("lowest_return", lowest)
            self._stored_lowest = lowest
        if divergences:
            trial.set_user_attr("diverged", len(divergences))
        self._anything_worked = True
        if any(run.is_whole for run in cohort.runs.values()):
            cohort.rung = self._plan.spec.rungs
        value = fmean(self._dispatcher.scores(cohort))
        with warnings.catch_warnings(action="ignore"):  # a restart reports the last rung again
            trial.report(value, cohort.rung)
        # Pruned rather than failed: the sampler ignores failures, and would keep coming back.
        is_last = cohort.rung == self._plan.spec.rungs
        if len(divergences) == len(cohort.seeds) or (not is_last and trial.should_prune()):
            self._finish(trial, TrialState.PRUNED, cohort)
        elif is_last:
            self._finish(trial, TrialState.COMPLETE, cohort, value=value)
        else:
            cohort.rung += 1
            self._trials[cohort] = trial
            self._dispatcher.add(cohort)

    def _finish(
        self,
        trial: Trial,
        state: TrialState,
        cohort: Cohort | None = None,
        error: str | None = None,
        value: float | None = None,
    ) -> None:
        record = {
            "formatVersion": SWEEP_VERSION,
            "time": int(time.time() * 1000),
            "curve": _mean_curve(cohort) if cohort else [],
            "traceback": error,
        }
        write_json(self._folder.trial_record(trial.number), record)
        if error:
            trial.set_user_attr("error", last_line(error))
        self._on_finished(self._study.tell(trial, value, state))
        delete_replay(self._folder.trial(trial.number))

        if error and not self._anything_worked:
            self._early_errors.append(re.sub(r"[\d.e+-]*\d", "#", last_line(error)))
            early = min(_EARLY_TRIALS, self._plan.spec.trials)
            if len(self._early_errors) >= early and len(set(self._early_errors)) == 1:
                raise SweepFailed(f"The first {early} trials all failed alike:\n{error.rstrip()}")


def _mean_curve(cohort: Cohort) -> list[tuple[int, float]]:
    """The mean evaluation curve over seeds. A seed that stopped early keeps its last value."""
    curves = [dict(run.curve) for run in cohort.runs.values()]
    latest: dict[int, float] = {}
    points = []
    for step in sorted({step for curve in curves for step in curve}):
        latest |= {index: curve[step] for index, curve in enumerate(curves) if step in curve}
        points.append((step, fmean(latest.values())))
    return points
