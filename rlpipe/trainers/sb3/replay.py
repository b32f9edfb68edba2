"""SB3's replay buffer as a `Ring`, so that a checkpoint writes only the rows that are new."""

from typing import Any

import numpy as np

from rlpipe.core.packing import pack, unpack
from rlpipe.core.protocols import Array, State
from rlpipe.envs.remote import sendable
from rlpipe.trainers.sb3 import attributes

_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_NO_STATE = ("env", "device", "observation_space", "action_space")


class Replay:
    """An SB3 model's replay buffer, in which a row is one step of every environment."""

    def __init__(self, model: Any) -> None:
        self._model, self._buffer = model, model.replay_buffer
        self.capacity: int = self._buffer.buffer_size
        # A user's own `add` may write anywhere, so then each checkpoint has the whole buffer.
        self.is_a_ring = type(self._buffer).add.__module__.startswith("stable_baselines3.")
        self._columns: dict[str, Array] = {}
        for name in _COLUMNS if self.is_a_ring else ():
            column = getattr(self._buffer, name, None)
            parts = column.items() if isinstance(column, dict) else [("", column)]
            self._columns |= {f"{name} {key}": own for key, own in parts if own is not None}
        self.row_bytes = sum(column[0].nbytes for column in self._columns.values())

    @property
    def added(self) -> int:
        return int(self._model.num_timesteps // self._model.n_envs)

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        slots = np.arange(start, stop) % self.capacity
        return {name: column[slots] for name, column in self._columns.items()}

    def restore_rows(self, start: int, rows: dict[str, Array]) -> None:
        for name, column in self._columns.items():
            column[np.arange(start, start + len(rows[name])) % self.capacity] = rows[name]

    def state_dict(self) -> State:
        """All but the ring's rows."""
        buffer, filled = self._buffer, min(self.added, self.capacity)
        # HER's index of episodes, which it changes afterwards. Its empty part is left out.
        indices = [name for name in ("ep_start", "ep_length") if hasattr(buffer, name)]
        skipped = (*_NO_STATE, *indices, "infos", *(_COLUMNS if self.is_a_ring else ()))
        infos = buffer.infos[:filled].flat if getattr(buffer, "copy_info_dict", False) else ()
        return {
            "attributes": attributes.save(buffer, skipped),
            "indices": {name: getattr(buffer, name)[:filled].copy() for name in indices},
            "infos": pack([sendable(info) for info in infos]),
            # With `optimize_memory_usage`, the next row already has its observation.
            "next_row": self.rows(self.added, self.added + 1),
        }

    def load_state_dict(self, state: State) -> None:
        attributes.restore(self._buffer, state["attributes"])
        for name, filled in state["indices"].items():
            getattr(self._buffer, name)[: len(filled)] = filled
        for number, info in enumerate(unpack(state["infos"])):
            self._buffer.infos.flat[number] = info
        self.restore_rows(self._buffer.pos, state["next_row"])
