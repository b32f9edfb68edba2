"""Uniform replay whose batches are gathered in one compiled call."""

import numpy as np

from rlpipe.core.protocols import Array, Batch
from rlpipe.fused.compiler import Kernel
from rlpipe.replay.uniform import UniformReplay


def _gather(batch: Batch, table: Array, draws: Array, stored: int) -> None:
    features, actions = batch.observation.shape[1], batch.action.reshape(len(draws), -1)
    for i in range(len(draws)):
        row = table[int(draws[i] * stored)]
        batch.reward[i], batch.discount[i] = row[0], row[1]
        for j in range(features):
            batch.observation[i, j] = row[2 + j]
            batch.next_observation[i, j] = row[2 + features + j]
        for j in range(actions.shape[1]):
            actions[i, j] = row[2 + 2 * features + j]


_gather_indices, _gather_vectors = Kernel(_gather), Kernel(_gather)


class FusedReplay(UniformReplay):
    """Draws what `UniformReplay` would, into a batch that the next call overwrites."""

    _draws = np.zeros(0)

    def sample(self, size: int) -> Batch:
        if len(self._draws) != size:
            self._draws = np.zeros(size)
            self._sampled = self._batch(np.zeros(size, np.intp))
        self._rng.random(out=self._draws)
        gather = _gather_vectors if self._action_shape else _gather_indices
        gather(self._sampled, self._table, self._draws, min(self.added, self.capacity))
        return self._sampled
