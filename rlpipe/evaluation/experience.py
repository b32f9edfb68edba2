"""What a run saw before its gate. It is stored beside the policy, for whoever gates it later."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rlpipe.core.progress import Ranges, lowest, widened
from rlpipe.core.protocols import State
from rlpipe.evaluation.player import Played

_SETS = ("trained_on", "chosen_by")


def mean_and_error(episodes: Sequence[Played]) -> list[float]:
    """The mean of the environment's own returns, and its standard error."""
    returns = np.array([episode.own_reward for episode in episodes])
    return [returns.mean().item(), (returns.var() / len(returns)).item() ** 0.5] if episodes else []


class Experience(NamedTuple):
    worst_return: float | None = None  # on the scale of the wrappers that it is judged with
    worst_own_return: float | None = None  # beneath all wrappers
    trained_on: Collection[int] = ()  # the fingerprints of training episodes' first observations
    chosen_by: Collection[int] = ()  # the fingerprints of evaluation episodes' trajectories
    metric_ranges: Ranges = {}
    gated: Sequence[float] = ()  # the mean and standard error of its own gate's own returns

    def joined(self, other: "Experience") -> "Experience":
        ends = ((name, end) for name, own in other.metric_ranges.items() for end in own)
        return Experience(
            lowest(self.worst_return, other.worst_return),
            lowest(self.worst_own_return, other.worst_own_return),
            {*self.trained_on, *other.trained_on},
            {*self.chosen_by, *other.chosen_by},
            widened(self.metric_ranges, ends),
        )

    def with_gate(self, episodes: Sequence[Played]) -> "Experience":
        return self.with_returns_of(episodes)._replace(gated=mean_and_error(episodes))

    def with_metrics(self, values: Mapping[str, Sequence[float]]) -> "Experience":
        named = ((name, value) for name, own in values.items() for value in own)
        return self._replace(metric_ranges=widened(self.metric_ranges, named))

    def with_returns_of(self, episodes: Sequence[Played]) -> "Experience":
        return self._replace(
            worst_return=lowest(self.worst_return, *(e.total_reward for e in episodes)),
            worst_own_return=lowest(self.worst_own_return, *(e.own_reward for e in episodes)),
        )

    def worst_like(self, episodes: Sequence[Played]) -> float | None:
        """The lowest return that was seen on the scale of these episodes, theirs included."""
        seen = self.with_returns_of(episodes)
        if any(episode.is_transformed for episode in episodes):
            return seen.worst_return
        return lowest(seen.worst_return, seen.worst_own_return)

    def to_state(self) -> State:
        arrays = {name: np.array(sorted(getattr(self, name)), np.uint32) for name in _SETS}
        return self._asdict() | arrays

    @classmethod
    def from_state(cls, state: State) -> "Experience":
        sets: State = {name: set(state[name].tolist()) for name in _SETS if name in state}
        return cls(**state | sets)
