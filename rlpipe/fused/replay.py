"""Uniform replay whose batches are gathered in one compiled call."""

import numpy as np

from rlpipe.core.protocols import Array, Batch
from rlpipe.fused.compiler import Kernel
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

    _size = 0

    def sample(self, size: int) -> Batch:
        return self.gather(self._rng.random(size), min(self.added, self.capacity))

    def gather(self, positions: Array, scale: int) -> Batch:
        """The transitions in the slots that `positions * scale` round down to."""
        if self._size != len(positions):
            self._size = len(positions)
            self._sampled = self._batch(np.zeros(self._size, np.intp))
        gather = _gather_vectors if self._action_shape else _gather_indices
        gather(self._sampled, self._table, positions, scale)
        return self._sampled
