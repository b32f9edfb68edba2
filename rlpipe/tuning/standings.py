"""How a study's trials compare, from the score of each of their runs.

Trials are compared only on seeds that both have had. In a race, one with more seeds has earned
them against the others, and so ranks above them however well those did on fewer.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, zip_longest
from statistics import fmean, variance
from typing import Literal

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from rlpipe.tuning.plan import Plan

# A trial's user attributes.
RUN_SCORES = "runScores"  # for each seed, on each task. None if it never reached the threshold
RUN_SECONDS = "runSeconds"  # on each task, the longest that a run takes to its end
UNMET = "unmet"  # for each seed, the metrics whose `gate.require` it missed
OUT_OF_TIME = "outOfTime"  # `max_seconds` cut it short

RunScores = Sequence[float | None]
_SHARE_PROMOTED = 3  # one in so many earns more seeds
_OUT_OF_REACH = 3.0  # standard errors behind the leader
_FEWEST_REPEATS = 3  # from which the noise between seeds is estimated


class Standings:
    """A view of the study as it is when this is made."""

    def __init__(self, plan: Plan, study: Study) -> None:
        self._plan, self._sign = plan, plan.objective.sign
        self.trials = study.get_trials(deepcopy=False)
        seconds = [
            own.user_attrs[RUN_SECONDS] for own in self.trials if RUN_SECONDS in own.user_attrs
        ]
        # For each task, the seconds that a run is given if it never reaches the threshold.
        self._penalties = [2 * max(column) for column in zip(*seconds, strict=True)]

    @cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        rows = [row for own in self.trials for row in own.user_attrs.get(RUN_SCORES, ())]
        columns = zip(*map(self.with_penalties, rows), strict=True)
        return [(min(column), max(column)) for column in columns]

    def allow_for(self, seconds: Sequence[float]) -> None:
        """Makes a miss worse than runs outside tuning too, which took so long on each task."""
        pairs = zip_longest(self._penalties, seconds, fillvalue=0.0)
        self._penalties = [max(penalty, 2 * own) for penalty, own in pairs]

    def with_penalties(self, scores: RunScores) -> list[float]:
        return [self._penalties[task] if x is None else x for task, x in enumerate(scores)]

    def combined(self, scores: RunScores) -> float:
        """One seed's score. Several tasks are each scaled to the range that tuning has seen."""
        values = self.with_penalties(scores)
        if len(values) == 1:
            return values[0]
        pairs = zip(values, self._ranges, strict=True)
        return fmean((x - low) / (high - low or abs(low) or 1) for x, (low, high) in pairs)

    def scores(self, trial: FrozenTrial) -> list[float]:
        """By seed. An earlier release's trial has only their mean."""
        if RUN_SCORES not in trial.user_attrs:
            return [] if trial.value is None else [trial.value]
        return list(map(self.combined, trial.user_attrs[RUN_SCORES]))

    def value(self, trial: FrozenTrial) -> float | None:
        scores = self.scores(trial)
        return fmean(scores) if scores and trial.state != TrialState.FAIL else None

    def misses(self, trial: FrozenTrial, seeds: int | None = None) -> bool:
        """Whether it misses a requirement, on its first so many seeds."""
        by_seed = trial.user_attrs.get(UNMET, [])[:seeds]
        return bool(mostly_unmet(Counter(chain(*by_seed)), len(by_seed)))

    def has_whole_runs(self, trial: FrozenTrial) -> bool:
        is_open = trial.state == TrialState.RUNNING and trial.last_step == self._plan.spec.rungs
        return (is_open and RUN_SCORES in trial.user_attrs) or trial.state == TrialState.COMPLETE

    def _merit(self, trial: FrozenTrial) -> tuple[bool, int, float, int]:
        """Higher is better. Ties go to the one with fewer diverged seeds."""
        scores, diverged = self.scores(trial), trial.user_attrs.get("diverged", 0)
        earned = len(scores) if self._plan.spec.racing else 0
        return not self.misses(trial), earned, self._sign * fmean(scores), -diverged

    def places(self, trials: Sequence[FrozenTrial]) -> dict[int, tuple[float, float]]:
        """What to sort the scored ones of these trials by, by number. Higher is better.

        A pruned trial goes above as many whole ones as it beat at its last rung. Some of those are
        whole only because they came before the pruner began.
        """
        whole = list(filter(self.has_whole_runs, trials))
        merits = list(map(self._merit, whole))
        order = sorted(merits)
        places = {
            own.number: (float(bisect_left(order, merit)), 0.0)
            for own, merit in zip(whole, merits, strict=True)
        }
        for own in trials:
            rung = own.last_step
            if own.state == TrialState.PRUNED and rung and OUT_OF_TIME not in own.user_attrs:
                mine = self._at_rung(own, rung)
                beaten = sum(self._at_rung(other, rung) < mine for other in whole)
                places[own.number] = beaten - 0.5, mine[1]
        return places

    def _at_rung(self, trial: FrozenTrial, rung: int) -> tuple[bool, float]:
        values = trial.intermediate_values  # one that cannot be paused has only the last
        return not self.misses(trial), self._sign * values.get(rung, values[max(values)])

    def ranking(self, with_open: bool = False) -> list[FrozenTrial]:
        """The complete trials, best first, and perhaps those that are still in the race."""
        whole = filter(self.has_whole_runs, self.trials)
        wanted = (own for own in whole if with_open or own.state == TrialState.COMPLETE)
        return sorted(wanted, key=self._merit, reverse=True)

    def judge(self, trial: FrozenTrial) -> Literal["go on", "wait", "stop"]:
        """Whether a trial in a race earns more seeds. It waits until it has two rivals."""
        count = len(self.scores(trial))
        if count >= self._plan.spec.seeds or not self._plan.spec.racing:
            return "stop"
        field = {
            own.number: (not self.misses(own, count), self._sign * fmean(scores[:count]))
            for own in filter(self.has_whole_runs, self.trials)
            if len(scores := self.scores(own)) >= count
        }
        if len(field) < _SHARE_PROMOTED:
            return "wait"
        order = sorted(field, key=field.__getitem__, reverse=True)
        behind = field[order[0]][1] - field[trial.number][1]
        is_in_reach = behind <= _OUT_OF_REACH * self._noise * math.sqrt(2 / count)
        is_ahead = trial.number in order[: len(order) // _SHARE_PROMOTED]
        return "go on" if is_ahead and is_in_reach else "stop"

    @cached_property
    def _noise(self) -> float:
        """The deviation between seeds of one trial, pooled. Infinite until there are enough."""
        samples = [self.scores(own) for own in filter(self.has_whole_runs, self.trials)]
        repeats = {index: len(own) - 1 for index, own in enumerate(samples) if own[1:]}
        if sum(repeats.values()) < _FEWEST_REPEATS:
            return math.inf
        return math.sqrt(fmean([variance(samples[index]) for index in repeats], repeats.values()))


def mostly_unmet(counts: Counter[str], seeds: int) -> list[str]:
    """The requirements that at least half of the seeds missed."""
    return [name for name, count in counts.items() if 2 * count >= seeds]
