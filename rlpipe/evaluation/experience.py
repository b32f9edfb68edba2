"""What a run saw before its gate. It is stored beside the policy, for whoever gates it later."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rlpipe.core.protocols import State


class Experience(NamedTuple):
    worst_return: float | None = None  # in training and evaluation
    trained_on: Collection[int] = ()  # the fingerprints of training episodes' first observations
    chosen_by: Collection[int] = ()  # the fingerprints of evaluation episodes' trajectories

    def to_state(self) -> State:
        arrays = {
            name: np.array(sorted(getattr(self, name)), np.uint32) for name in self._fields[1:]
        }
        return {"worst_return": self.worst_return, **arrays}

    @classmethod
    def from_state(cls, state: State) -> "Experience":
        sets = {name: set(state[name].tolist()) for name in cls._fields[1:] if name in state}
        return cls(state.get("worst_return"), **sets)
