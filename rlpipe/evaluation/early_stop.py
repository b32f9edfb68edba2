"""Ends training when the score is good enough, or has stopped improving."""

import math
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from rlpipe.core.events import EpisodeEvent
from rlpipe.core.progress import RECENT_EPISODES
from rlpipe.core.protocols import State
from rlpipe.evaluation.criterion import Criterion

REASONS = ("reward_threshold", "patience")


@dataclass(kw_only=True)
class EarlyStop:
    reward_threshold: float | None
    confirmations: int
    patience: int | None
    min_improvement: float
    monitor: str
    criterion: Criterion = field(default_factory=Criterion)
    _streak: int = field(default=0, init=False)
    _stale: int = field(default=0, init=False)
    _best: float | None = field(default=None, init=False)
    _recent: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_EPISODES), init=False)

    def observe_episode(self, episode: EpisodeEvent) -> str | None:
        """`observe`, for the mean of the latest training episodes."""
        if self.monitor != "train" or self.criterion.is_return:
            return self.observe("train", episode.average_reward_recent)
        value = episode.metrics.get(self.criterion.metric, math.nan)
        self._recent.append(value if math.isfinite(value) else math.nan)
        return self.observe("train", fmean(self._recent))

    def observe(self, source: str, value: float) -> str | None:
        """Records a score from `source`, "eval" or "train". Returns a reason to stop, or None."""
        if source != self.monitor:
            return None
        score, threshold = self.criterion.merit(value), self.reward_threshold
        met = threshold is not None and score >= self.criterion.merit(threshold)
        self._streak = self._streak + 1 if met else 0
        if self._best is None or score > self._best + self.min_improvement:
            self._best, self._stale = score, 0
        else:
            self._stale += 1

        if self._streak >= self.confirmations:
            return "reward_threshold"
        if self.patience is not None and self._stale >= self.patience:
            return "patience"
        return None

    def state_dict(self) -> State:
        counts = {"streak": self._streak, "stale": self._stale}
        return {**counts, "best": self._best, "recent": list(self._recent)}

    def load_state_dict(self, state: State) -> None:
        self._streak, self._stale, self._best = state["streak"], state["stale"], state["best"]
        self._recent = deque(state.get("recent", ()), RECENT_EPISODES)
