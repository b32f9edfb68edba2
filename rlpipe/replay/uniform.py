"""A ring of transitions, sampled uniformly with replacement."""

import numpy as np

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import Action, Array, Batch, State


class UniformReplay:
    """`state_dict` leaves the transitions out: checkpoints store only the new `rows`."""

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
        self._rng = rng
        try:
            self._columns = Batch(
                observation=np.zeros((capacity, features), np.float32),
                action=np.zeros((capacity, *action_shape), action_dtype),
                reward=np.zeros(capacity, np.float32),
                next_observation=np.zeros((capacity, features), np.float32),
                discount=np.zeros(capacity, np.float32),
            )
        except (MemoryError, ValueError):
            raise ConfigError(
                f"replay.capacity={capacity} does not fit in memory, with {features} values in "
                "each observation. Lower it."
            ) from None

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
        slots = (self._rng.random(size) * min(self.added, self.capacity)).astype(np.intp)
        return Batch(*[column.take(slots, axis=0) for column in self._columns])

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        """Transitions by their number in the order of arrival."""
        slots = np.arange(start, stop) % self.capacity
        return {name: column[slots] for name, column in self._columns._asdict().items()}

    def restore_rows(self, start: int, rows: dict[str, Array]) -> None:
        slots = np.arange(start, start + len(rows["reward"])) % self.capacity
        for name, column in self._columns._asdict().items():
            column[slots] = rows[name]

    def state_dict(self) -> State:
        return {"added": self.added, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self.added = state["added"]
        self._rng.bit_generator.state = state["rng"]
