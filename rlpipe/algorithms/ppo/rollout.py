"""The transitions that PPO has collected since it last learned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlpipe.core.protocols import Array, Batch, State
from rlpipe.replay.uniform import UniformReplay

_NARROW_BYTES = 1024


class Minibatch(NamedTuple):
    """The samples of one update. An action is always a row.

    Everything is float32, except that observations for an encoder may be bytes.
    """

    observation: Array
    action: Array
    log_prob: Array  # under the policy that acted
    advantage: Array
    target: Array  # for the value network

    def select(self, rows: Array) -> "Minibatch":
        # `take` is several times as fast, but would first copy a whole column of the table.
        return Minibatch(*[x.take(rows, 0) if x.flags.c_contiguous else x[rows] for x in self])


class Rollout(UniformReplay):
    """The transitions that PPO collects before it learns from them.

    Each tick adds a row for each environment, so the step after row r is in row r + `envs`.
    """

    KEY = "agent.rollout_steps"

    def __init__(self, *uniform: Any, envs: int) -> None:
        super().__init__(*uniform)
        self.envs = envs
        self.continues = np.ones(self.capacity, bool)  # whether a row's episode went on
        self.is_step = np.ones(self.capacity, bool)  # false where an environment was idle

    def add_batch(self, columns: Sequence[Any]) -> None:
        if self.added % self.capacity == 0:
            self.continues[:] = self.is_step[:] = True
        super().add_batch(columns)

    def end_episode(self, env: int) -> None:
        self.continues[(self.added - self.envs + env) % self.capacity] = False

    def mark_idle(self, env: int) -> None:
        """Its latest row is no transition. The row stays, so that the others keep their places."""
        self.is_step[(self.added - self.envs + env) % self.capacity] = False

    def everything(self) -> Batch:
        """Every row. Wide ones are not copied from the table, unless they have to be unpacked."""
        if self._packing:
            return self.at(np.arange(self.capacity))
        if self.row_bytes > _NARROW_BYTES:
            return self._columns
        return self._columns._replace(observation=self._columns.observation.copy())

    def open_ends(self) -> Array:
        """The rows whose next observation has a value, but is not that of a later row.

        There, a time limit or the rollout's end cut the episode off.
        """
        is_last = ~self.continues
        is_last[-self.envs :] = True
        return np.flatnonzero(is_last & (self._columns.discount > 0))

    def state_dict(self) -> State:
        own = {"continues": self.continues.copy(), "is_step": self.is_step.copy()}
        return super().state_dict() | own

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.continues = state["continues"]
        self.is_step = state.get("is_step", np.ones(self.capacity, bool))  # older runs had no idle
