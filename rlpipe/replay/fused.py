"""Uniform replay whose batches are gathered in one compiled call."""

from typing import Any

import numpy as np

from rlpipe.core.protocols import Array, Batch
from rlpipe.kernels.compiler import Kernel
from rlpipe.replay.uniform import UniformReplay


def _gather(batch: Batch, table: Array, positions: Array, scale: int) -> None:
    features, actions = batch.observation.shape[1], batch.action.reshape(len(positions), -1)
    for i in range(len(positions)):
        row = table[int(positions[i] * scale)]
        batch.reward[i], batch.discount[i] = row[0], row[1]
        for j in range(features):
            batch.observation[i, j] = row[2 + j]
            batch.next_observation[i, j] = row[2 + features + j]
        for j in range(actions.shape[1]):
            actions[i, j] = row[2 + 2 * features + j]


_gather_indices, _gather_vectors = Kernel(_gather), Kernel(_gather)


class FusedReplay(UniformReplay):
    """Draws what `UniformReplay` would, into a batch that the next call overwrites."""

    def __init__(self, *uniform: Any) -> None:
        super().__init__(*uniform)
        self._sampled = self.at(np.zeros(0, np.intp))
        self._gather = _gather_vectors if self._sampled.action.ndim > 1 else _gather_indices
        self._has_bytes = self._columns.observation.dtype != np.float32
        self._floats = self._table.view(np.float32).reshape(self.capacity, -1)

    def sample(self, size: int) -> Batch:
        return self.gather(self.rng.random(size), min(self.added, self.capacity))

    def gather(self, positions: Array, scale: int) -> Batch:
        """The transitions in the slots that `positions * scale` round down to."""
        if self._has_bytes:
            return self.at((positions * scale).astype(np.intp))
        if len(self._sampled.reward) != len(positions):
            self._sampled = self.at(np.zeros(len(positions), np.intp))
        self._gather(self._sampled, self._floats, positions, scale)
        return self._sampled
