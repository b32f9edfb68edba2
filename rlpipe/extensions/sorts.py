"""Finds kinds of state by DP-means (Kulis and Jordan 2012), and samples them evenly."""

from dataclasses import dataclass

import numpy as np

from rlpipe.core.protocols import Array, Batch, Metrics, State
from rlpipe.envs.normalize import Moments
from rlpipe.extensions.base import Extension, Transition

_EVERY = 100  # steps between sortings of the new transitions


@dataclass(kw_only=True)
class Sorts(Extension):
    radius: float
    max_sorts: int
    share: float
    SAVED = ("rng", "_moments", "centres", "_counts", "_labels", "_sorted", "_batches")

    def __post_init__(self) -> None:
        self._moments = Moments(self.host.features)
        self.centres: Array = np.zeros((0, self.host.features))
        self._counts: list[int] = []
        self._labels: Array = np.zeros(0, np.uint8)  # of each slot of the replay buffer
        self._sorted = self._batches = 0

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        self._moments.update(transition.observation[None])
        replay = self.host.replay
        # Distances are in deviations, which the warm-up has had time to measure.
        if step % _EVERY == 0 and step >= self.host.warmup_steps:
            slots = np.arange(max(self._sorted, replay.added - replay.capacity), replay.added)
            slots, self._sorted = slots % replay.capacity, replay.added
            self._labels = np.resize(self._labels, min(replay.added, replay.capacity))
            deviation = self._moments.deviation
            self._labels[slots] = [
                self._sort(row, deviation) for row in replay.at(slots).observation
            ]
            self._index()

    def _sort(self, observation: Array, deviation: Array) -> int:
        """The observation's sort. One further than `radius` from every centre founds a new sort."""
        distances = np.square((self.centres - observation) / deviation).mean(axis=1)
        if len(distances) < self.max_sorts and (distances > self.radius**2).all():
            self.centres = np.vstack([self.centres, observation])
            self._counts.append(1)
            return len(distances)
        nearest = int(distances.argmin())
        self._counts[nearest] += 1
        self.centres[nearest] += (observation - self.centres[nearest]) / self._counts[nearest]
        return nearest

    def _index(self) -> None:
        self._order = np.argsort(self._labels, kind="stable")
        sizes = np.bincount(self._labels)
        self._starts, self._sizes = (np.cumsum(sizes) - sizes)[sizes > 0], sizes[sizes > 0]

    def sample(self, size: int) -> Batch | None:
        if not len(self._labels) or len(self._sizes) < 2:
            return None
        self._batches += 1
        replay, draws, balanced = self.host.replay, self.rng.random(size), round(size * self.share)
        slots = (draws * min(replay.added, replay.capacity)).astype(np.intp)
        sorts = (self._batches * balanced + np.arange(balanced)) % len(self._sizes)
        within = (draws[:balanced] * self._sizes[sorts]).astype(np.intp)
        slots[:balanced] = self._order[self._starts[sorts] + within]
        return replay.at(slots)

    def gauges(self) -> Metrics:
        return {"sorts": len(self.centres)}

    def report(self) -> State:
        return {"sorts_discovered": len(self.centres), "sort_aware_training_steps": self._batches}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._index()
