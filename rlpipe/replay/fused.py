"""Uniform replay whose batches are drawn and gathered in one compiled call."""

from typing import Any

import numpy as np

from rlpipe.core.protocols import Array, Batch
from rlpipe.kernels.compiler import Kernel
from rlpipe.kernels.random import Source, source_of, uniform
from rlpipe.replay.uniform import UniformReplay

_DRAW = np.zeros(0, np.int64)  # in place of slots: draw them


def _gather(batch: Batch, table: Array, slots: Array, source: Source, draw_below: int) -> None:
    """Fills `batch` from `slots`. Unless `draw_below` is 0, it draws those first."""
    size, features = batch.observation.shape
    actions = batch.action.reshape(size, -1)
    for i in range(size if draw_below else 0):
        slots[i] = int(uniform(source) * draw_below)
    for i in range(size):  # in so short a loop, the waits for the rows' memory overlap
        batch.reward[i] = table[slots[i], 0]
    for i in range(size):
        row = table[slots[i]]
        batch.discount[i] = row[1]
        for j in range(features):
            batch.observation[i, j] = row[2 + j]
            batch.next_observation[i, j] = row[2 + features + j]
        for j in range(actions.shape[1]):
            actions[i, j] = row[2 + 2 * features + j]


_gather_indices, _gather_vectors = Kernel(_gather), Kernel(_gather)  # for each kind of action


class FusedReplay(UniformReplay):
    """Draws what `UniformReplay` would, into a batch that the next call overwrites."""

    def __init__(self, *uniform: Any) -> None:
        super().__init__(*uniform)
        self._sampled, self._source = self.at(_DRAW), source_of(self.rng)
        self._drawn = _DRAW
        self._gather = _gather_vectors if self._sampled.action.ndim > 1 else _gather_indices
        is_in_table = not (self._packing or self._frames)
        self._is_plain = self._columns.observation.dtype == np.float32 and is_in_table
        self._floats = self._table.view(np.float32).reshape(self.capacity, -1)

    def sample(self, size: int, slots: Array = _DRAW) -> Batch:
        """The transitions in `slots`, or without those in `size` random ones."""
        if not self._is_plain:
            return self.at(slots) if len(slots) else super().sample(size)
        if len(self._sampled.reward) != size:
            self._drawn = np.zeros(size, np.int64)
            self._sampled = self.at(self._drawn)
        if len(slots):
            self._gather(self._sampled, self._floats, slots, self._source, 0)
        else:
            stored = min(self.added, self.capacity)
            self._gather(self._sampled, self._floats, self._drawn, self._source, stored)
        return self._sampled
