"""What makes one evaluation better than another: `eval.metric` and `eval.goal`."""

import math
from typing import NamedTuple

from rlpipe.core.protocols import Metrics
from rlpipe.core.result import Gate

RETURN = "return"


class Criterion(NamedTuple):
    metric: str = RETURN
    goal: str = "max"

    @property
    def sign(self) -> int:
        """1 if a higher value is better, and -1 if a lower one is."""
        return 1 if self.goal == "max" else -1

    @property
    def is_return(self) -> bool:
        return self.metric == RETURN

    @property
    def curve_key(self) -> str:
        """The key in the journal of each evaluation's score."""
        return "eval/return" if self.is_return else "eval/score"

    def of_gate(self, gate: Gate) -> float:
        """The gate's mean. It is NaN unless every episode had a finite value."""
        if self.is_return:
            return gate.mean
        own = gate.metrics.get(self.metric)
        return own.mean if own and own.mean is not None and own.lower is not None else math.nan

    def value(self, episode_return: float, metrics: Metrics) -> float:
        """An episode's value. It is NaN if the episode lacks the metric."""
        return episode_return if self.is_return else metrics.get(self.metric, math.nan)

    def merit(self, value: float) -> float:
        """The value turned so that higher is better. One that is not finite is the worst."""
        return self.sign * value if math.isfinite(value) else -math.inf
