"""What a run saw before its gate. It is stored beside the policy, for whoever gates it later."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rlpipe.core.progress import lowest
from rlpipe.core.protocols import State
from rlpipe.evaluation.player import Played

_SETS = ("trained_on", "chosen_by")


class Experience(NamedTuple):
    worst_return: float | None = None  # on the scale of the wrappers that it is judged with
    worst_own_return: float | None = None  # beneath all wrappers
    trained_on: Collection[int] = ()  # the fingerprints of training episodes' first observations
    chosen_by: Collection[int] = ()  # the fingerprints of evaluation episodes' trajectories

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
