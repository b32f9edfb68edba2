"""A ring of transitions, sampled uniformly with replacement."""

import math

import numpy as np

from rlpipe.core.errors import ConfigError
from rlpipe.core.memory import in_words, memory_left
from rlpipe.core.protocols import Action, Array, Batch, State


class UniformReplay:
    """A transition is one row of a table, so that sampling it touches little memory.

    `state_dict` leaves the transitions out: checkpoints store only the new `rows`.
    """

    def __init__(
        self,
        capacity: int,
        features: int,
        action_shape: tuple[int, ...],
        action_dtype: type,
        rng: np.random.Generator,
    ) -> None:
        self.capacity = capacity
        self.added = 0
        self.importance: Array | None = None  # of the last batch's samples, if they differ
        self._rng = rng
        self._features = features
        self._action_shape, self._action_dtype = action_shape, action_dtype
        self._table = _allocate(capacity, 2 * features + 2 + math.prod(action_shape))
        self.row_bytes: int = self._table[0].nbytes
        self._columns = self._split(self._table)

    def _split(self, table: Array) -> Batch:
        features = self._features
        return Batch(
            reward=table[:, 0],
            discount=table[:, 1],
            observation=table[:, 2 : 2 + features],
            next_observation=table[:, 2 + features : 2 + 2 * features],
            action=table[:, 2 + 2 * features :] if self._action_shape else table[:, -1],
        )

    def _batch(self, slots: Array) -> Batch:
        batch = Batch(*[column.copy() for column in self._split(self._table.take(slots, axis=0))])
        return batch._replace(action=batch.action.astype(self._action_dtype, copy=False))

    def add(
        self,
        observation: Array,
        action: Action,
        reward: float,
        next_observation: Array,
        discount: float,
    ) -> None:
        slot = self.added % self.capacity
        columns = self._columns
        columns.observation[slot] = observation
        columns.action[slot] = action
        columns.reward[slot] = reward
        columns.next_observation[slot] = next_observation
        columns.discount[slot] = discount
        self.added += 1

    def sample(self, size: int) -> Batch:
        # Scaling uniform floats is several times faster than Generator.integers.
        draws = self._rng.random(size)
        return self._batch((draws * min(self.added, self.capacity)).astype(np.intp))

    def prioritize(self, errors: Array) -> None:
        """Hears how far off the learner was on each sample of the last batch."""

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        """Transitions by their number in the order of arrival."""
        return self._batch(np.arange(start, stop) % self.capacity)._asdict()

    def restore_rows(self, start: int, rows: dict[str, Array]) -> None:
        slots = np.arange(start, start + len(rows["reward"])) % self.capacity
        for name, column in self._columns._asdict().items():
            column[slots] = rows[name]

    def state_dict(self) -> State:
        return {"added": self.added, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self.added = state["added"]
        self._rng.bit_generator.state = state["rng"]


def _allocate(capacity: int, width: int) -> Array:
    """Pages are only claimed as they fill, so without a check the kill would come hours later."""
    row, left = 4 * width, memory_left()
    limit = f"{in_words(left)} is left, which holds {left // row:,}"
    if capacity * row <= left:
        try:
            return np.zeros((capacity, width), "f4")
        except MemoryError:
            limit = "the system refuses that much (see ulimit -v)"
    raise ConfigError(
        f"replay.capacity={capacity} does not fit in memory: it needs {in_words(capacity * row)}, "
        f"at {row:,} bytes a transition, and {limit}. Lower it."
    )
