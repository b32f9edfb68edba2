"""Scores a run from its evaluations, so that runs that stopped early compare with the rest."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from rlpipe.core.result import TRAINING_RETURN
from rlpipe.evaluation.criterion import Criterion
from rlpipe.tuning.jobs import Outcome


@dataclass(frozen=True)
class Objective:
    name: str
    threshold: float | None = None
    criterion: Criterion = Criterion()  # noqa: RUF009
    scored_by: str = "evaluations"  # or `gate`, or `training`

    @property
    def label(self) -> str:
        """What a score is, for people."""
        is_by_training = self.scored_by == "training"
        if self.criterion.is_return and not is_by_training:
            return self.name
        metric = TRAINING_RETURN if is_by_training else self.criterion.metric
        return metric if self.name == "return" else f"{self.name} of {metric}"

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return -1 if self.name == "steps_to_threshold" else self.criterion.sign

    def is_score_final(self, run: Outcome) -> bool:
        """Whether more training could not change the run's score."""
        return run.is_over or self._reached(run) is not None

    def score(self, run: Outcome, horizon: int, budget: int, floor: float) -> float:
        """The score after `horizon` of `budget` steps. `floor` is the study's lowest merit."""
        if self.name == "steps_to_threshold":
            reached = self._reached(run) if run.status == "finished" else None
            return 2.0 * budget if reached is None else reached
        if run.status != "finished" or run.is_unscored:
            return self.criterion.sign * floor
        if self.name == "area":
            return area(run.curve, horizon)
        best = max((value for _, value in run.curve), key=self.criterion.merit, default=None)
        return next(x for x in (run.gate_mean, run.training_score, best) if x is not None)

    def _reached(self, run: Outcome) -> int | None:
        if self.threshold is None:
            return None
        merit, bar = self.criterion.merit, self.threshold
        return next((step for step, value in run.curve if merit(value) >= merit(bar)), None)


def area(curve: list[tuple[int, float]], horizon: int) -> float:
    """The mean height of an evaluation curve, up to step `horizon`."""
    # Each evaluation stands for the steps before it, and the last also for all steps after it.
    ends = [0, *(step for step, _ in curve[:-1]), max(horizon, curve[-1][0])]
    widths = [stop - start for start, stop in pairwise(ends)]
    return fmean([value for _, value in curve], widths) if any(widths) else curve[-1][1]
