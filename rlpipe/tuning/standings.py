"""How a study's trials compare, from the score of each of their runs.

Without racing all have the same seeds, and rank by their means. In a race most have only one,
and they rank by what `score_model` expects of them.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from itertools import chain, zip_longest
from statistics import fmean
from typing import Literal

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from rlpipe.tuning.plan import Plan
from rlpipe.tuning.score_model import estimates

# A trial's user attributes.
RUN_SCORES = "runScores"  # for each seed, on each task. None if it never reached the threshold
RUN_SECONDS = "runSeconds"  # on each task, the longest that a run takes to its end
UNMET = "unmet"  # for each seed, the metrics whose `gate.require` it missed
OUT_OF_TIME = "outOfTime"  # `max_seconds` cut it short

RunScores = Sequence[float | None]
_CONTENDERS = 2  # so many of the best earn a second seed. After that only the leader earns more
_FEWEST_RIVALS = 6  # to lead fewer says little
_MOST_MODELLED = 100  # trials, since the model's time grows with the cube. The rest rank below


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
        """The trial's score on each seed. An earlier release's trial has only their mean."""
        if RUN_SCORES not in trial.user_attrs:
            return [] if trial.value is None else [trial.value]
        return list(map(self.combined, trial.user_attrs[RUN_SCORES]))

    def value(self, trial: FrozenTrial) -> float | None:
        scores = self.scores(trial)
        return fmean(scores) if scores and trial.state != TrialState.FAIL else None

    def misses(self, trial: FrozenTrial) -> bool:
        """Whether it misses a requirement."""
        by_seed = trial.user_attrs.get(UNMET, [])
        return bool(mostly_unmet(Counter(chain(*by_seed)), len(by_seed)))

    def has_whole_runs(self, trial: FrozenTrial) -> bool:
        is_open = trial.state == TrialState.RUNNING and trial.last_step == self._plan.spec.rungs
        return (is_open and RUN_SCORES in trial.user_attrs) or trial.state == TrialState.COMPLETE

    @cached_property
    def _estimates(self) -> dict[int, tuple[float, float]]:
        """In a race, what is expected and what was observed of each leading trial, by number."""
        whole = filter(self.has_whole_runs, self.trials if self._plan.spec.racing else ())
        if not (leading := nlargest(_MOST_MODELLED, whole, key=self._own_merit)):
            return {}
        space = self._plan.space.items()
        found = estimates(
            tuple(tuple(x.position(own.params.get(key)) for key, x in space) for own in leading),
            tuple(tuple(self._sign * score for score in self.scores(own)) for own in leading),
        )
        return {
            own.number: pair for own, pair in zip(leading, zip(*found, strict=True), strict=True)
        }

    def _own_merit(self, trial: FrozenTrial) -> tuple[bool, float, int]:
        """What ranks a trial by its own runs: its requirements, its mean, its diverged seeds."""
        diverged = trial.user_attrs.get("diverged", 0)
        return not self.misses(trial), self._sign * fmean(self.scores(trial)), -diverged

    def _merit(self, trial: FrozenTrial, as_observed: bool = False) -> tuple[float, ...]:
        """What a trial with whole runs is ranked by. Higher is better."""
        expected, observed = self._estimates.get(trial.number, (-math.inf, -math.inf))
        is_fit, *rest = self._own_merit(trial)
        return is_fit, observed if as_observed else expected, *rest

    def places(
        self, trials: Sequence[FrozenTrial], as_observed: bool
    ) -> dict[int, tuple[float, float]]:
        """What to sort the scored ones of these trials by, by number. Higher is better.

        `as_observed` goes by each one's own runs, for a reader that allows for luck by itself.

        A pruned trial goes above as many whole ones as it beat at its last rung. Some of those are
        whole only because they came before the pruner began.
        """
        whole = list(filter(self.has_whole_runs, trials))
        merits = [self._merit(own, as_observed) for own in whole]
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
        return sorted(wanted, key=self._claim_to_win, reverse=True)

    def _claim_to_win(self, trial: FrozenTrial) -> tuple[float, ...]:
        """Its merit, except that a race is not won on one seed once a leader has held up."""
        is_fit, *rest = self._merit(trial)
        return is_fit, self._has_proven_leader and len(self.scores(trial)) > 1, *rest

    @cached_property
    def _has_proven_leader(self) -> bool:
        """Whether a trial has had over two seeds, as only one that still led on two does."""
        return self._plan.spec.racing and any(len(self.scores(own)) > 2 for own in self.trials)

    def judge(self, trial: FrozenTrial, more_will_come: bool) -> Literal["go on", "wait", "stop"]:
        """Whether a trial in a race earns more seeds. It may wait for more rivals."""
        count = len(self.scores(trial))
        if count >= self._plan.spec.seeds or not self._plan.spec.racing:
            return "stop"
        whole = filter(self.has_whole_runs, self.trials)
        field = [own.number for own in sorted(whole, key=self._merit, reverse=True)]
        if trial.number not in field[: _CONTENDERS if count == 1 else 1]:
            return "stop"
        return "wait" if more_will_come and len(field) < _FEWEST_RIVALS else "go on"


def mostly_unmet(counts: Counter[str], seeds: int) -> list[str]:
    """The requirements that at least half of the seeds missed."""
    return [name for name, count in counts.items() if 2 * count >= seeds]
