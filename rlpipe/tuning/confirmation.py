"""Chooses the winner on fresh seeds, then scores it and the baseline on a third set.

The best of many noisy scores is partly luck. So is the best of the few that are trained again,
which is why the seeds that choose the winner do not also score it.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rlpipe.console.output import say
from rlpipe.core.text import score_text
from rlpipe.evaluation.interval import Estimate, estimate
from rlpipe.tuning.dispatch import Cohort, Dispatcher, delete_replay
from rlpipe.tuning.jobs import last_line
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.standings import Standings, mostly_unmet
from rlpipe.tuning.task import Values
from rlpipe.tuning.timetable import Timetable

_ONE_SIDED = 0.975  # the confidence of each bound of a 95% interval
_FEWEST_CHOOSING_SEEDS = 3  # fewer would say less than tuning has

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    """One config's score on each seed. A seed that crashed or diverged has the worst."""

    seeds: list[int]
    by_seed: list[float]
    by_task: list[float]  # the mean over seeds, on the task's own scale
    crashed: list[int]
    diverged: list[int]
    error: str | None  # of one crash
    unscored: list[int]  # the seeds without a value of `eval.metric`, which have the worst too
    misses: Counter[str]  # of seeds, by the metric whose `gate.require` they missed

    @property
    def unmet(self) -> list[str]:
        return mostly_unmet(self.misses, len(self.seeds))

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)

    @property
    def interval(self) -> Estimate:
        """The mean, with its 95% interval."""
        return estimate(self.by_seed, _ONE_SIDED)


class Confirmed(NamedTuple):
    winner: int  # a trial's number
    candidates: dict[int, Scores]  # on the choosing seeds
    best: Scores
    baseline: Scores
    rivals: list[list[float]]  # by seed, of each trial in tuning and each candidate in choosing

    @property
    def has_verdict(self) -> bool:
        """A crash leaves a score unknown, and leaving its seed out would favour what crashes."""
        return not (self.best.crashed or self.baseline.crashed)

    def gain(self, sign: int) -> Estimate:
        return paired_gain(self.best.by_seed, self.baseline.by_seed, sign, self.rivals)

    def against_baseline(self, sign: int) -> str | None:
        """Whether the winner is `better`, `worse` or `inconclusive`. None without a verdict."""
        if not self.has_verdict:
            return None
        gain = self.gain(sign)
        if gain.lower > 0 and not self.best.unmet:
            return "better"
        return "worse" if gain.upper < 0 else "inconclusive"

    @property
    def seed_counts(self) -> dict[str, int]:
        choosing = next((len(own.seeds) for own in self.candidates.values()), 0)
        return {"choose": choosing, "score": len(self.best.seeds)}


def paired_gain(
    winner: Sequence[float],
    baseline: Sequence[float],
    sign: int = 1,
    rivals: Sequence[Sequence[float]] = (),
) -> Estimate:
    """The mean gain on the same seeds, with its 95% interval. `sign` is -1 if lower is better.

    A few seeds can miss a rare failure. So if one of the `rivals` has scored as well as the winner
    on one seed and badly on another, the lower bound allows for the winner doing so too.
    """
    gains = [sign * (ours - theirs) for ours, theirs in zip(winner, baseline, strict=True)]
    theirs = [[sign * (score - fmean(baseline)) for score in own] for own in rivals]
    worst = min((min(own) for own in theirs if own and max(own) >= fmean(gains)), default=None)
    return estimate(gains, _ONE_SIDED, lowest=worst)


@dataclass(frozen=True)
class Confirmation:
    plan: Plan
    folder: Path
    dispatcher: Dispatcher
    timetable: Timetable
    standings: Standings  # at the end of tuning, for its scale
    seed_counts: dict[str, int] | None = None  # of an earlier confirmation, which this repeats

    def run(self, candidates: dict[int, Values]) -> Confirmed:
        """Picks a winner from `candidates` (values by trial number, best first) and scores it."""
        winner, choosing = self._choose(candidates)
        seeds, fewest = self.plan.spec.seed_set("score"), self.timetable.fewest_scoring_seeds
        if self.seed_counts:
            seeds = seeds[: (fewest := self.seed_counts["score"])]
        count = f"{fewest} to {len(seeds)}" if fewest < len(seeds) else fewest
        say(f"Scoring trial {winner} and the baseline on {count} fresh seeds.")
        entries = {f"scoring/{winner:04d}": candidates[winner], "scoring/baseline": {}}
        # Score by the gate's mean, since a run's best evaluation is biased upward too.
        # Requirements need the gate too, unless its time would count in the score.
        name = self.plan.objective.name
        gated = name == "return" or (self.plan.has_requirements and name != "seconds_to_threshold")
        best, baseline = self._train(entries, seeds, fewest, self.timetable.end, gated)
        whole = filter(self.standings.has_whole_runs, self.standings.trials)
        rivals = [*map(self.standings.scores, whole), *(own.by_seed for own in choosing.values())]
        return Confirmed(winner, choosing, best, baseline, rivals)

    def _choose(self, candidates: dict[int, Values]) -> tuple[int, dict[int, Scores]]:
        seeds, timetable = self.plan.spec.seed_set("choose"), self.timetable
        deadline = timetable.end - timetable.seconds_to_score(len(seeds))
        fewest = min(_FEWEST_CHOOSING_SEEDS, len(seeds)) if timetable.is_limited else len(seeds)
        if self.seed_counts:
            seeds = seeds[: (fewest := self.seed_counts["choose"])]
        elif time.monotonic() + timetable.seconds_for(fewest * len(candidates)) > deadline:
            seeds = []
            if len(candidates) > 1:
                say("There is no time to choose among the best trials, so tuning's best is taken.")
        if len(candidates) == 1 or not seeds:
            return next(iter(candidates)), {}
        count = f"{fewest} to {len(seeds)}" if fewest < len(seeds) else fewest
        say(f"Choosing among trials {', '.join(map(str, candidates))} on {count} fresh seeds.")
        entries = {f"choosing/{number:04d}": values for number, values in candidates.items()}
        scores = dict(zip(candidates, self._train(entries, seeds, fewest, deadline), strict=True))
        say(f"In that order, they score {', '.join(score_text(x.mean) for x in scores.values())}.")
        sign = self.plan.objective.sign
        return max(scores, key=lambda n: (not scores[n].unmet, sign * scores[n].mean)), scores

    def _train(
        self,
        entries: dict[str, Values],
        seeds: list[int],
        fewest: int,
        deadline: float,
        gated: bool = False,
    ) -> list[Scores]:
        """Trains and scores each entry, in a subfolder of its name.

        All get the `fewest` seeds, and then as many more as end by the deadline.
        """
        plan, dispatcher, cohorts = self.plan, self.dispatcher, []
        for name, values in entries.items():
            settings = [task.settings(values) for task in plan.tasks]
            cohorts.append(Cohort(settings, self.folder / name, [], plan.spec.rungs, gated))
        for count, until in ((fewest, math.inf), (len(seeds), deadline)):
            dispatcher.deadline = until
            for cohort in cohorts:
                cohort.seeds = seeds[:count]
            dispatcher.add(*cohorts)
            while not dispatcher.is_idle:
                dispatcher.advance()
        unfinished = {run.seed for cohort in cohorts for run in cohort.awaited}
        for cohort in cohorts:
            cohort.seeds = list(takewhile(lambda seed: seed not in unfinished, seeds))
            for seed in cohort.seeds:  # the others may go on in a later command
                self.standings.allow_for([run.seconds for run in cohort.outcomes_of(seed)])
                delete_replay(cohort.folder, seed)
            if error := cohort.error:
                log.warning("A crash in %s counts as the worst score:\n%s", cohort.folder, error)
        return [self._scores(cohort) for cohort in cohorts]

    def _scores(self, cohort: Cohort) -> Scores:
        rows, standings = self.dispatcher.scores(cohort), self.standings
        outcomes = {seed: cohort.outcomes_of(seed) for seed in cohort.seeds}
        return Scores(
            cohort.seeds,
            by_seed=list(map(standings.combined, rows)),
            by_task=list(map(fmean, zip(*map(standings.with_penalties, rows), strict=True))),
            crashed=[seed for seed, own in outcomes.items() if any(o.has_crashed for o in own)],
            diverged=[seed for seed, own in outcomes.items() if any(o.has_diverged for o in own)],
            error=cohort.error and last_line(cohort.error),
            unscored=[seed for seed, own in outcomes.items() if any(o.is_unscored for o in own)],
            misses=Counter(chain(*self.dispatcher.unmet(cohort))),
        )
