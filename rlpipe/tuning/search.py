"""Trains trials a rung (a share of the budget) at a time, and in a race on more and more seeds."""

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
from rlpipe.tuning.dispatch import Cohort, Dispatcher, delete_replay
from rlpipe.tuning.jobs import last_line
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.sampling import take_trial
from rlpipe.tuning.standings import OUT_OF_TIME, RUN_SCORES, RUN_SECONDS, UNMET, Standings
from rlpipe.tuning.timetable import Timetable

SEEDS_DUE = "seedsDue"  # a trial's user attribute: how many it has earned in a race
_EARLY_TRIALS = 5
_LOWEST = "lowest_return"  # the study's user attribute, with a number after it for a later task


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
        timetable: Timetable,
        on_finished: Callable[[FrozenTrial], None],
    ) -> None:
        self._plan, self._study, self._storage = plan, study, storage
        self._folder = folder
        self._dispatcher, self._timetable = dispatcher, timetable
        self._on_finished = on_finished
        self._training: dict[Cohort, Trial] = {}
        self._waiting: dict[Cohort, Trial] = {}  # in a race, for more rivals
        self._more_will_come = True  # whether another trial may begin
        self._anything_worked = False
        self._early_errors: list[str] = []
        self._lowest_keys = [f"{_LOWEST}{task or ''}" for task in range(len(plan.tasks))]
        dispatcher.lowest = list(map(study.user_attrs.get, self._lowest_keys))

    def run(self, limit: float, on_tick: Callable[[], None]) -> None:
        """Goes on until the study has `limit` trials, or the time for tuning is up."""
        stored, dispatcher = self._study.get_trials(deepcopy=False), self._dispatcher
        self._anything_worked = any(trial.intermediate_values for trial in stored)
        for trial in stored:
            if trial.state == TrialState.RUNNING:
                self._start(trial.number, trial.last_step or 0)
            else:
                delete_replay(self._folder.trial(trial.number))
        self._update_times()
        asked = len(stored)
        while True:
            has_time = time.monotonic() < self._timetable.last_start or not asked
            if asked < limit and has_time and dispatcher.has_room:
                self._start(asked, 0)
                asked += 1
            elif dispatcher.is_idle and self._more_will_come:
                self._more_will_come = False
                self._judge_waiting()
            elif dispatcher.is_idle:
                break
            elif done := dispatcher.advance():
                for cohort in done:
                    self._prune_or_promote(cohort)
                self._update_times()
            on_tick()
        for cohort, still_open in (self._waiting | self._training).items():
            self._close(still_open, cohort)

    def _update_times(self) -> None:
        self._timetable.update(self._standings())
        self._dispatcher.deadline = self._timetable.end_of_tuning

    def _standings(self) -> Standings:
        return Standings(self._plan, self._study)

    def _start(self, number: int, rungs_reported: int) -> None:
        plan, spec = self._plan, self._plan.spec
        trial, values = take_trial(plan, self._study, self._storage, number)
        try:
            settings = [task.settings(values) for task in plan.tasks]
        except ConfigError as error:  # values that are each valid, but not together
            self._finish(trial, TrialState.FAIL, error=f"ConfigError: {error}")
            return
        count = trial.user_attrs.get(SEEDS_DUE, 1) if spec.racing else spec.seeds
        rung = max(rungs_reported, plan.first_rung)
        cohort = Cohort(settings, self._folder.trial(number), spec.seed_set("tune")[:count], rung)
        # A kill can fall between a report and pruning, so only a larger budget proves promotion.
        horizons = (
            task.horizon(own.config, rung) for task, own in zip(plan.tasks, settings, strict=True)
        )
        if any(cohort.largest_budget(task) > horizon for task, horizon in enumerate(horizons)):
            cohort.rung += 1
        self._train(trial, cohort)

    def _train(self, trial: Trial, cohort: Cohort) -> None:
        self._training[cohort] = trial
        self._dispatcher.add(cohort)

    def _prune_or_promote(self, cohort: Cohort) -> None:
        trial, rungs = self._training.pop(cohort), self._plan.spec.rungs
        if error := self._why_unscored(cohort):
            self._finish(trial, TrialState.FAIL, cohort, error)
            return
        self._anything_worked = True
        if any(run.is_whole for run in cohort.outcomes.values()):
            cohort.rung = rungs
        stored = self._standings().trials[trial.number]
        # After a restart a waiting trial keeps its scores, though the study's worst has moved.
        if stored.last_step != rungs or len(stored.user_attrs.get(RUN_SCORES, ())) < len(
            cohort.seeds
        ):
            self._store_scores(trial, cohort)
        standings = self._standings()
        value = standings.value(standings.trials[trial.number])
        assert value is not None
        with warnings.catch_warnings(action="ignore"):  # a restart reports the last rung again
            trial.report(value, cohort.rung)
        # Pruned rather than failed: the sampler ignores failures, and would keep coming back.
        is_lost = all(run.has_diverged for run in cohort.outcomes.values())
        if is_lost or (cohort.rung < rungs and self._should_prune(trial, value, cohort.rung)):
            self._finish(trial, TrialState.PRUNED, cohort)
        elif cohort.rung < rungs:
            cohort.rung += 1
            self._train(trial, cohort)
        else:
            self._waiting[cohort] = trial
            self._judge_waiting()

    def _why_unscored(self, cohort: Cohort) -> str | None:
        """Why a cohort cannot be scored: a crash, or no worst score yet to give a failed run."""
        if cohort.error:
            return cohort.error
        for run, outcome in cohort.outcomes.items():
            if self._dispatcher.lowest[run.task] is None:
                if outcome.has_diverged:
                    return outcome.error
                if outcome.is_unscored and cohort.rung == self._plan.spec.rungs:
                    metric = self._plan.tasks[run.task].objective.criterion.metric
                    return f"No episode had a finite {metric} to score."
        return None

    def _store_scores(self, trial: Trial, cohort: Cohort) -> None:
        dispatcher, by_seed = self._dispatcher, list(map(cohort.outcomes_of, cohort.seeds))
        for key, lowest in zip(self._lowest_keys, dispatcher.lowest, strict=True):
            if lowest != self._study.user_attrs.get(key):
                self._study.set_user_attr(key, lowest)
        counts = {
            "unscored": sum(any(run.is_unscored for run in own) for own in by_seed),
            "diverged": sum(any(run.has_diverged for run in own) for own in by_seed),
        }
        for key, count in counts.items():
            if count or key in trial.user_attrs:
                trial.set_user_attr(key, count)
        if self._plan.has_requirements:
            trial.set_user_attr(UNMET, dispatcher.unmet(cohort))
        by_task = zip(*by_seed, strict=True)
        trial.set_user_attr(RUN_SECONDS, [max(run.seconds for run in own) for own in by_task])
        trial.set_user_attr(RUN_SCORES, dispatcher.scores(cohort))

    def _should_prune(self, trial: Trial, value: float, rung: int) -> bool:
        objective = self._plan.objective
        if not (self._plan.can_prune and trial.should_prune()):
            return False
        standings = self._standings()
        if not self._plan.has_requirements or standings.misses(standings.trials[trial.number]):
            return True
        # The pruner's rivals may score more only because they miss a requirement.
        rivals = [own for own in standings.ranking() if not standings.misses(own)]
        bar = rivals[0].intermediate_values.get(rung) if rivals else None
        return bar is not None and objective.sign * value < objective.sign * bar

    def _judge_waiting(self) -> None:
        """Gives twice the seeds to each trial that earns them, and completes those that do not."""
        standings, seeds = self._standings(), self._plan.spec.seed_set("tune")
        for cohort, trial in sorted(self._waiting.items(), key=lambda pair: pair[1].number):
            verdict = standings.judge(standings.trials[trial.number], self._more_will_come)
            if verdict != "wait":
                del self._waiting[cohort]
            if verdict == "stop":
                self._close(trial, cohort)
            elif verdict == "go on":
                cohort.seeds = seeds[: 2 * len(cohort.seeds)]
                trial.set_user_attr(SEEDS_DUE, len(cohort.seeds))
                self._train(trial, cohort)

    def _close(self, trial: Trial, cohort: Cohort) -> None:
        """Ends a trial with the scores that it has."""
        standings = self._standings()
        if standings.has_whole_runs(stored := standings.trials[trial.number]):
            self._finish(trial, TrialState.COMPLETE, cohort, value=standings.value(stored))
        else:
            trial.set_user_attr(OUT_OF_TIME, True)
            self._finish(trial, TrialState.PRUNED, cohort)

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
            early = min(_EARLY_TRIALS, self._plan.spec.trial_limit)
            if len(self._early_errors) >= early and len(set(self._early_errors)) == 1:
                raise SweepFailed(f"The first {early} trials all failed alike:\n{error.rstrip()}")


def _mean_curve(cohort: Cohort) -> list[tuple[int, float]]:
    """The first task's mean evaluation curve. A seed that stopped early keeps its last value."""
    curves = [dict(own.curve) for run, own in sorted(cohort.outcomes.items()) if run.task == 0]
    latest: dict[int, float] = {}
    points = []
    for step in sorted({step for curve in curves for step in curve}):
        latest |= {index: curve[step] for index, curve in enumerate(curves) if step in curve}
        points.append((step, fmean(latest.values())))
    return points
