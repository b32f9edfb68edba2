"""Ends training when the return is good enough, or has stopped improving."""

from dataclasses import dataclass, field

from rlpipe.core.protocols import State

REASONS = ("reward_threshold", "patience")


@dataclass(kw_only=True)
class EarlyStop:
    reward_threshold: float | None
    confirmations: int
    patience: int | None
    min_improvement: float
    monitor: str
    _streak: int = field(default=0, init=False)
    _stale: int = field(default=0, init=False)
    _best: float | None = field(default=None, init=False)

    def observe(self, source: str, score: float) -> str | None:
        """Records a score from `source`, "eval" or "train". Returns a reason to stop, or None."""
        if source != self.monitor:
            return None
        met = self.reward_threshold is not None and score >= self.reward_threshold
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
        return {"streak": self._streak, "stale": self._stale, "best": self._best}

    def load_state_dict(self, state: State) -> None:
        self._streak, self._stale, self._best = state["streak"], state["stale"], state["best"]
