"""A ring of transitions, sampled uniformly with replacement."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlpipe.core.protocols import Array, Batch, State
from rlpipe.replay.frames import Frames
from rlpipe.replay.packing import Packing
from rlpipe.replay.room import GrowthCheck, allocate


class Layout(NamedTuple):
    """The arguments of `UniformReplay` that follow its capacity."""

    features: int
    action_shape: tuple[int, ...]
    action_dtype: type
    rng: np.random.Generator
    observation_dtype: type
    packing: Packing | None


class UniformReplay:
    """A replay buffer. Each transition is one row of a table, so sampling touches little memory.

    `state_dict` leaves the transitions out: checkpoints store only the new `rows`.
    Given `frames`, it keeps the observations there, and their columns of the table are empty.
    """

    KEY = "replay.capacity"  # the config key to blame if it does not fit in memory

    def __init__(
        self,
        capacity: int,
        features: int,
        action_shape: tuple[int, ...],
        action_dtype: type,
        rng: np.random.Generator,
        observation_dtype: type = np.float32,
        packing: Packing | None = None,
        frames: Frames | None = None,
    ) -> None:
        self.capacity = capacity
        self.added = 0
        self.importance: Array | None = None  # of the last batch's samples, if they differ
        self.rng = rng
        self._action_dtype = action_dtype
        self._packing, self._frames = packing, frames
        seen = (observation_dtype, (0 if frames else packing.width if packing else features,))
        fields: list[Any] = [("reward", "f4"), ("discount", "f4"), ("observation", seen)]
        fields += [("next_observation", seen), ("action", ("f4", action_shape))]
        least, most = (frames.least_row_bytes, frames.most_row_bytes) if frames else (0, 0)
        self._table = allocate(self.KEY, capacity, np.dtype(fields, align=True), least)
        self.row_bytes: int = self._table.itemsize + most
        self._growth = GrowthCheck(self.KEY, capacity, self._table.itemsize)
        self._columns = Batch(*(self._table[name] for name in Batch._fields))

    def at(self, slots: Array) -> Batch:
        """The transitions in these slots. The nth to arrive is in slot n modulo the capacity."""
        rows = self._table.take(slots)
        dtypes = {"action": self._action_dtype}
        batch = Batch(*[rows[name].astype(dtypes.get(name, np.float32)) for name in Batch._fields])
        if self._frames:
            observation, next_observation = self._frames.get(np.asarray(slots).tolist())
            batch = batch._replace(observation=observation, next_observation=next_observation)
        if not self._packing:
            return batch
        return batch._replace(
            observation=self._packing.unpack(batch.observation),
            next_observation=self._packing.unpack(batch.next_observation),
        )

    def add_batch(self, columns: Sequence[Any]) -> None:
        """Stores transitions, given as the columns of a `Batch`. Each is an array or a list."""
        observation, action, reward, next_observation, discount = columns
        if self._packing:
            observation, next_observation = map(self._packing.pack, (observation, next_observation))
        start, count = self.added % self.capacity, len(reward)
        if self._frames:
            self._growth.check(self.added, self._frames.size)
            places = [(start + row) % self.capacity for row in range(count)]
            self._frames.put(places, observation, next_observation)
            observation = next_observation = np.empty((count, 0))
        slots: Any = slice(start, start + count)
        if count == 1:  # NumPy sets one element several times as fast as a slice
            slots, action, reward, discount = start, action[0], reward[0], discount[0]
            observation, next_observation = observation[0], next_observation[0]
        elif start + count > self.capacity:
            slots = np.arange(start, start + count) % self.capacity
        own = self._columns
        own.observation[slots] = observation
        own.action[slots] = action
        own.reward[slots] = reward
        own.next_observation[slots] = next_observation
        own.discount[slots] = discount
        self.added += count

    def sample(self, size: int) -> Batch:
        # Scaling uniform floats is several times faster than Generator.integers.
        draws = self.rng.random(size)
        return self.at((draws * min(self.added, self.capacity)).astype(np.intp))

    def prioritize(self, errors: Array) -> None:
        """Hears how far off the learner was on each sample of the last batch."""

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        """The columns of these transitions, which are numbered in their order of arrival."""
        slots = np.arange(start, stop) % self.capacity
        rows = {name: column[slots] for name, column in self._columns._asdict().items()}
        if self._frames:
            del rows["observation"], rows["next_observation"]
            rows |= self._frames.export(slots.tolist())
        return rows | {"action": rows["action"].astype(self._action_dtype)}

    def restore_rows(self, start: int, rows: dict[str, Array]) -> None:
        packing, seen = self._packing, rows.get("observation")
        if packing and seen is not None and seen.shape[1] == packing.features:  # as in 0.1.0
            rows = rows | {k: packing.pack(rows[k]) for k in ("observation", "next_observation")}
        slots = np.arange(start, start + len(rows["reward"])) % self.capacity
        if self._frames:
            self._frames.restore(slots.tolist(), rows)
            rows = rows | dict.fromkeys(("observation", "next_observation"), np.empty(0))
        for name, column in self._columns._asdict().items():
            column[slots] = rows[name]

    def state_dict(self) -> State:
        return {"added": self.added, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self.added = state["added"]
        self.rng.bit_generator.state = state["rng"]
