"""Chooses the winner on fresh seeds, then scores it and the baseline on a third set.

The best of many noisy scores is partly luck. So is the best of the few that are trained again,
which is why the seeds that choose the winner do not also score it.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rlpipe.console.output import say
from rlpipe.tuning.dispatch import Cohort, Dispatcher, delete_replay
from rlpipe.tuning.jobs import last_line
from rlpipe.tuning.plan import Plan, Values

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    """One config's score on each seed. A seed that crashed or diverged has the worst."""

    by_seed: list[float]
    crashed: list[int]
    diverged: list[int]
    error: str | None  # of one crash
    unscored: list[int]  # the seeds without a value of `eval.metric`, which have the worst too

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)


class Confirmed(NamedTuple):
    winner: int  # a trial's number
    candidates: dict[int, Scores]  # on the choosing seeds
    best: Scores
    baseline: Scores

    @property
    def has_verdict(self) -> bool:
        """A crash leaves a score unknown, and leaving its seed out would favour what crashes."""
        return not (self.best.crashed or self.baseline.crashed)


@dataclass(frozen=True)
class Confirmation:
    plan: Plan
    folder: Path
    dispatcher: Dispatcher

    def run(self, candidates: dict[int, Values]) -> Confirmed:
        """Picks a winner from `candidates` (values by trial number, best first) and scores it."""
        winner, choosing = self.choose(candidates)
        seeds = self.plan.spec.seed_set("score")
        say(f"Scoring trial {winner} and the baseline on {len(seeds)} fresh seeds.")
        entries = {f"scoring/{winner:04d}": candidates[winner], "scoring/baseline": {}}
        # Score by the gate's mean, since a run's best evaluation is biased upward too.
        best, baseline = self.train(entries, seeds, gated=self.plan.objective.name == "return")
        return Confirmed(winner, choosing, best, baseline)

    def choose(self, candidates: dict[int, Values]) -> tuple[int, dict[int, Scores]]:
        if len(candidates) == 1:
            return next(iter(candidates)), {}
        seeds = self.plan.spec.seed_set("choose")
        say(f"Choosing among trials {', '.join(map(str, candidates))} on {len(seeds)} fresh seeds.")
        entries = {f"choosing/{number:04d}": values for number, values in candidates.items()}
        scores = dict(zip(candidates, self.train(entries, seeds), strict=True))
        sign = self.plan.objective.sign
        return max(scores, key=lambda number: sign * scores[number].mean), scores

    def train(
        self, entries: dict[str, Values], seeds: list[int], gated: bool = False
    ) -> list[Scores]:
        """Trains each entry, in a subfolder of its name, and returns its score on each seed."""
        plan, dispatcher = self.plan, self.dispatcher
        cohorts = [
            Cohort(
                plan.variants.settings(values), self.folder / name, seeds, plan.spec.rungs, gated
            )
            for name, values in entries.items()
        ]
        for cohort in cohorts:
            dispatcher.add(cohort)
        while not dispatcher.is_idle:
            dispatcher.advance()
        for cohort in cohorts:
            delete_replay(cohort.folder)
            if error := cohort.error:
                log.warning("A crash in %s counts as the worst score:\n%s", cohort.folder, error)
        return [self._scores(cohort) for cohort in cohorts]

    def _scores(self, cohort: Cohort) -> Scores:
        return Scores(
            self.dispatcher.scores(cohort),
            crashed=[seed for seed in cohort.seeds if cohort.runs[seed].has_crashed],
            diverged=[seed for seed in cohort.seeds if cohort.runs[seed].status == "diverged"],
            error=cohort.error and last_line(cohort.error),
            unscored=[seed for seed in cohort.seeds if cohort.runs[seed].is_unscored],
        )
