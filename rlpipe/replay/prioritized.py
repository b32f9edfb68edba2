"""Prioritised replay (Schaul et al. 2016). Both backends use it, since its tree needs compiling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlpipe.core.protocols import Array, Batch, State
from rlpipe.core.schedules import Schedule
from rlpipe.kernels.compiler import Kernel, subroutine
from rlpipe.replay.fused import FusedReplay


@subroutine
def _set(tree: Array, slot: int, priority: float) -> None:
    node = len(tree) // 2 + slot
    tree[node] = priority
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]  # summed anew, so no error builds up


@Kernel
def _enter(tree: Array, start: int, stop: int, capacity: int, priority: float) -> None:
    for number in range(start, stop):
        _set(tree, number % capacity, priority)


@Kernel
def _prioritize(tree: Array, slots: Array, errors: Array, epsilon: float, alpha: float) -> float:
    """Sets the slots' priorities from their errors, and returns the highest of them."""
    highest = 0.0
    for i in range(len(slots)):
        priority = (errors[i] + epsilon) ** alpha
        highest = max(highest, priority)
        _set(tree, slots[i], priority)
    return highest


@Kernel
def _draw(tree: Array, draws: Array, beta: float, slots: Array, importance: Array) -> None:
    """Fills `slots` with one from each equal share of the total priority. It overwrites `draws`."""
    leaves, size = len(tree) // 2, len(draws)
    for i in range(size):
        slots[i], draws[i] = 1, (i + draws[i]) / size * tree[1]
    while slots[0] < leaves:  # a level at a time, so that the samples' cache misses overlap
        for i in range(size):
            left = 2 * slots[i]
            goes_right = (draws[i] >= tree[left]) & (tree[left + 1] > 0)
            slots[i], draws[i] = left + goes_right, draws[i] - goes_right * tree[left]
    lowest = np.inf
    for i in range(size):
        lowest = min(lowest, tree[slots[i]])
    for i in range(size):
        importance[i] = (lowest / tree[slots[i]]) ** beta if lowest else 1  # the largest is 1
        slots[i] -= leaves


class PrioritizedReplay(FusedReplay):
    """Samples by priority, with a sum tree: node n has children 2n and 2n + 1, leaves come last."""

    def __init__(self, *uniform: Any, alpha: float, beta: Schedule, epsilon: float) -> None:
        super().__init__(*uniform)
        self._alpha, self._beta, self._epsilon = alpha, beta, epsilon
        self._leaves = 1 << (self.capacity - 1).bit_length()
        self._tree = np.zeros(2 * self._leaves)
        self._highest = 1.0
        self._slots = np.zeros(0, np.int64)

    def add_batch(self, columns: Sequence[Any]) -> None:
        start = self.added
        super().add_batch(columns)
        _enter(self._tree, start, self.added, self.capacity, self._highest)

    def sample(self, size: int) -> Batch:  # type: ignore[override]
        if len(self._slots) != size:
            self._slots, self.importance = np.zeros(size, np.int64), np.ones(size, np.float32)
        assert self.importance is not None
        beta = self._beta.at(self.added, 0)
        _draw(self._tree, self.rng.random(size), beta, self._slots, self.importance)
        return super().sample(size, self._slots)

    def prioritize(self, errors: Array) -> None:
        highest = _prioritize(self._tree, self._slots, errors, self._epsilon, self._alpha)
        self._highest = max(self._highest, highest)

    def state_dict(self) -> State:
        priorities = self._tree[self._leaves :][: min(self.added, self.capacity)].copy()
        return {**super().state_dict(), "priorities": priorities, "highest": self._highest}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._highest, priorities = state["highest"], state["priorities"]
        tree, level = self._tree, self._leaves
        tree[level:] = np.pad(priorities, (0, level - len(priorities)))
        while (level := level // 2) > 0:
            tree[level : 2 * level] = tree[2 * level : 4 * level].reshape(-1, 2).sum(axis=1)
