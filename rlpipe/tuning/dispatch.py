"""Hands each seed's run to a worker, and reports when all seeds of a config reach their rung."""

import logging
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rlpipe.config.settings import Settings
from rlpipe.core.disk import delete_folder
from rlpipe.core.errors import CannotWrite
from rlpipe.core.interrupts import Interrupt
from rlpipe.store.run_folder import RunFolder
from rlpipe.tuning.jobs import Outcome
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.pools import Pool

_ATTEMPTS = 3  # for a job whose worker dies: it may be the job that kills it
_POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Cohort:
    """One config on several seeds, trained together up to `rung`, a share of the budget."""

    settings: Settings
    folder: Path
    seeds: list[int]
    rung: int
    gated: bool = False
    runs: dict[int, Outcome] = field(default_factory=dict)
    awaited: set[int] = field(default_factory=set)
    deaths: Counter[int] = field(default_factory=Counter)

    def run_folder(self, seed: int) -> Path:
        return self.folder / f"seed={seed}"

    def largest_budget(self) -> int:
        """The largest budget that any of its runs was given, in the unit of `Plan.horizon`."""
        manifests = (RunFolder(self.run_folder(seed)).read_manifest() for seed in self.seeds)
        budgets = [manifest["budget"] for manifest in manifests if manifest]
        return max((budget["steps"] or budget["episodes"] for budget in budgets), default=0)

    @property
    def error(self) -> str | None:
        return next((run.error for run in self.runs.values() if run.has_crashed), None)


class Dispatcher:
    def __init__(self, plan: Plan, pool: Pool, interrupt: Interrupt) -> None:
        self.lowest: float | None = None  # the lowest merit seen in any run
        self._plan = plan
        self._pool = pool
        self._interrupt = interrupt
        self._queue: deque[tuple[Cohort, int]] = deque()
        self._running: dict[object, tuple[Cohort, int]] = {}
        self._cohorts: list[Cohort] = []

    @property
    def has_room(self) -> bool:
        return len(self._queue) + len(self._running) < self._pool.size

    @property
    def is_idle(self) -> bool:
        return not self._cohorts

    def add(self, cohort: Cohort) -> None:
        self._cohorts.append(cohort)
        for seed in cohort.seeds:
            if seed not in cohort.runs or not self._plan.objective.is_score_final(
                cohort.runs[seed]
            ):
                cohort.awaited.add(seed)
                self._queue.append((cohort, seed))

    def advance(self) -> list[Cohort]:
        """Waits briefly, and returns the cohorts whose seeds have all reached their rung."""
        self._interrupt.check()
        self._submit_queued()
        if all(cohort.awaited for cohort in self._cohorts):
            outcomes = self._pool.collect(_POLL_SECONDS)
            self._interrupt.check()  # do not blame workers for a signal to the whole job
            for ticket, outcome in outcomes:
                self._record_outcome(*self._running.pop(ticket), outcome)
            self._submit_queued()
        done = [cohort for cohort in self._cohorts if not cohort.awaited]
        self._cohorts = [cohort for cohort in self._cohorts if cohort.awaited]
        return done

    def _submit_queued(self) -> None:
        while self._queue and len(self._running) < self._pool.size:
            cohort, seed = self._queue.popleft()
            folder = cohort.run_folder(seed)
            job = self._plan.job(cohort.settings, seed, folder, cohort.rung, cohort.gated)
            self._running[self._pool.submit(job)] = cohort, seed

    def _record_outcome(self, cohort: Cohort, seed: int, outcome: Outcome) -> None:
        if outcome.status == "unwritable":  # it says nothing about the config, so it gets no score
            raise CannotWrite(
                f"The run in {cohort.run_folder(seed)} cannot write: {outcome.error}. It is not "
                "counted against its trial. Once that is put right, repeat the command."
            )
        cohort.deaths[seed] += outcome.status == "lost"
        if outcome.status == "lost" and cohort.deaths[seed] < _ATTEMPTS:
            log.warning("%s is tried again. %s", cohort.run_folder(seed), outcome.error)
        elif outcome.status != "interrupted":
            cohort.runs[seed] = outcome
            cohort.awaited.remove(seed)
            seen = (value for value in (self.lowest, outcome.lowest) if value is not None)
            self.lowest = min(seen, default=None)
            return
        self._queue.appendleft((cohort, seed))

    def scores(self, cohort: Cohort) -> list[float]:
        plan, config = self._plan, cohort.settings.config
        horizon, budget = (plan.horizon(config, rung) for rung in (cohort.rung, plan.spec.rungs))
        floor = self.lowest or 0.0
        return [plan.objective.score(cohort.runs[s], horizon, budget, floor) for s in cohort.seeds]


def delete_replay(folder: Path) -> None:
    """Deletes the replay buffers of a cohort's runs, which will not be trained further."""
    for run in folder.glob("seed=*"):
        with suppress(OSError):  # it only frees space
            delete_folder(RunFolder(run).replay)
