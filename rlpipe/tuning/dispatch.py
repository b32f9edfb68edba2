"""Hands each run to a worker, and reports when all runs of a config have reached their rung."""

import logging
import math
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from rlpipe.config.settings import Settings
from rlpipe.core.disk import delete_folder
from rlpipe.core.errors import CannotWrite
from rlpipe.core.interrupts import Interrupt
from rlpipe.store.run_folder import RunFolder
from rlpipe.tuning.jobs import Outcome
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.pools import Pool
from rlpipe.tuning.timetable import Timetable

_ATTEMPTS = 3  # for a job whose worker dies: it may be the job that kills it
_POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


class Run(NamedTuple):
    seed: int
    task: int  # its place in the plan's tasks


@dataclass(eq=False)
class Cohort:
    """One config on several seeds and each task, trained up to `rung`, a share of the budget."""

    settings: list[Settings]  # for each task
    folder: Path
    seeds: list[int]
    rung: int
    gated: bool = False
    outcomes: dict[Run, Outcome] = field(default_factory=dict)
    reached: dict[Run, int] = field(default_factory=dict)  # the rung of each outcome
    awaited: set[Run] = field(default_factory=set)
    deaths: Counter[Run] = field(default_factory=Counter)

    def runs_of(self, seed: int) -> list[Run]:
        return [Run(seed, task) for task in range(len(self.settings))]

    def outcomes_of(self, seed: int) -> list[Outcome]:
        return [self.outcomes[run] for run in self.runs_of(seed)]

    def run_folder(self, run: Run) -> Path:
        task = f"-task={run.task + 1}" if len(self.settings) > 1 else ""
        return self.folder / f"seed={run.seed}{task}"

    def largest_budget(self, task: int) -> int:
        """The largest budget that a run of that task was given, in the unit of `Task.horizon`."""
        folders = (RunFolder(self.run_folder(Run(seed, task))) for seed in self.seeds)
        budgets = [own["budget"] for own in map(RunFolder.read_manifest, folders) if own]
        return max((budget["steps"] or budget["episodes"] for budget in budgets), default=0)

    @property
    def error(self) -> str | None:
        outcomes = (own for seed in self.seeds for own in self.outcomes_of(seed))
        return next((own.error for own in outcomes if own.has_crashed), None)


class Dispatcher:
    def __init__(self, plan: Plan, pool: Pool, interrupt: Interrupt, timetable: Timetable) -> None:
        # For each task, the lowest merit seen in any run.
        self.lowest: list[float | None] = [None] * len(plan.tasks)
        self.deadline = math.inf  # runs then save and end, and their cohorts are dropped
        self._plan = plan
        self._pool = pool
        self._interrupt = interrupt
        self._timetable = timetable
        self._queue: deque[tuple[Cohort, Run]] = deque()
        self._running: dict[object, tuple[Cohort, Run]] = {}
        self._cohorts: list[Cohort] = []

    @property
    def has_room(self) -> bool:
        """Whether a worker is free, and no cohort waits to be judged, which may give it work."""
        is_any_ready = not all(cohort.awaited for cohort in self._cohorts)
        return len(self._queue) + len(self._running) < self._pool.size and not is_any_ready

    @property
    def is_idle(self) -> bool:
        return not self._cohorts

    def add(self, *cohorts: Cohort) -> None:
        """Queues their runs in the order of the seeds, so that a deadline cuts all alike."""
        self._cohorts += cohorts
        runs = [(own, run) for own in cohorts for seed in own.seeds for run in own.runs_of(seed)]
        for cohort, run in sorted(runs, key=lambda pair: pair[1]):
            objective, outcome = self._plan.tasks[run.task].objective, cohort.outcomes.get(run)
            is_short = cohort.reached.get(run, 0) < cohort.rung
            if is_short and not (outcome and objective.is_score_final(outcome)):
                cohort.awaited.add(run)
                self._queue.append((cohort, run))

    def advance(self) -> list[Cohort]:
        """Waits briefly, and returns the cohorts whose runs have all reached their rung."""
        self._interrupt.check()
        self._submit_queued()
        if self._running and all(cohort.awaited for cohort in self._cohorts):
            outcomes = self._pool.collect(_POLL_SECONDS)
            self._interrupt.check()  # do not blame workers for a signal to the whole job
            for ticket, outcome in outcomes:
                self._record_outcome(*self._running.pop(ticket), outcome)
            self._submit_queued()
        done = [cohort for cohort in self._cohorts if not cohort.awaited]
        self._cohorts = [cohort for cohort in self._cohorts if cohort.awaited]
        if not self._running and time.monotonic() >= self.deadline:
            self._cohorts, self._queue = [], deque()
        return done

    def _submit_queued(self) -> None:
        while self._queue and len(self._running) < self._pool.size:
            if (left := self.deadline - time.monotonic()) <= 0:
                return
            cohort, run = self._queue.popleft()
            limit = self._timetable.first_run_limit or (left if left < math.inf else None)
            job = self._plan.tasks[run.task].job(
                cohort.settings[run.task],
                *(run.seed, cohort.run_folder(run), cohort.rung, cohort.gated, limit),
            )
            self._running[self._pool.submit(job)] = cohort, run

    def _record_outcome(self, cohort: Cohort, run: Run, outcome: Outcome) -> None:
        if outcome.status == "unwritable":  # it says nothing about the config, so it gets no score
            raise CannotWrite(
                f"The run in {cohort.run_folder(run)} cannot write: {outcome.error}. It is not "
                "counted against its trial. Once that is put right, repeat the command."
            )
        if outcome.status in ("finished", "interrupted"):
            self._timetable.check_first_run(outcome.seconds)
        cohort.deaths[run] += outcome.status == "lost"
        if outcome.status == "lost" and cohort.deaths[run] < _ATTEMPTS:
            log.warning("%s is tried again. %s", cohort.run_folder(run), outcome.error)
        elif outcome.status != "interrupted":
            cohort.outcomes[run], cohort.reached[run] = outcome, cohort.rung
            cohort.awaited.remove(run)
            seen = (x for x in (self.lowest[run.task], outcome.lowest) if x is not None)
            self.lowest[run.task] = min(seen, default=None)
            return
        self._queue.appendleft((cohort, run))

    def scores(self, cohort: Cohort) -> list[list[float | None]]:
        """The cohort's score for each seed, on each task."""
        return [[self._score(cohort, run) for run in cohort.runs_of(seed)] for seed in cohort.seeds]

    def _score(self, cohort: Cohort, run: Run) -> float | None:
        task, config = self._plan.tasks[run.task], cohort.settings[run.task].config
        rungs = cohort.rung, self._plan.spec.rungs
        horizon, budget = (task.horizon(config, rung) for rung in rungs)
        return task.objective.score(
            cohort.outcomes[run], horizon, budget, self.lowest[run.task] or 0
        )

    def unmet(self, cohort: Cohort) -> list[list[str]]:
        """For each seed, the metrics whose requirement it missed on any task."""
        required = [settings.config.gate.require.keys() for settings in cohort.settings]
        return [
            sorted(
                {*chain(*(names - own.met for names, own in zip(required, outcomes, strict=True)))}
            )
            for outcomes in map(cohort.outcomes_of, cohort.seeds)
        ]


def delete_replay(folder: Path, seed: int | str = "") -> None:
    """Deletes the replay buffers of a cohort's runs, which will not be trained further."""
    for run in folder.glob(f"seed={seed}*"):
        with suppress(OSError):  # it only frees space
            delete_folder(RunFolder(run).replay)
