"""Refuses a replay buffer that would not fit in memory.

Pages are only claimed as they fill, so without these checks the run would be killed hours later.
"""

import gc
from dataclasses import dataclass

import numpy as np

from rlpipe.core.errors import ConfigError
from rlpipe.core.machine import memory_left
from rlpipe.core.protocols import Array
from rlpipe.core.text import format_bytes

# Before this many transitions and checks, each environment's first stack would count for too much.
_SETTLED_ROWS, _SETTLED_CHECKS = 256, 16
_LARGE_BYTES = 50_000_000


def allocate(key: str, capacity: int, dtype: np.dtype, beside: int) -> Array:
    """An empty table, if memory holds it with so many bytes `beside` each row."""
    row = dtype.itemsize + beside
    if capacity * row > _LARGE_BYTES:
        gc.collect()  # a run's parts refer to each other, so an earlier one's buffer may be left
    _require_room(key, capacity, row, memory_left())
    try:
        return np.zeros(capacity, dtype)
    except MemoryError:
        limit = "the system refuses that much (see ulimit -v)"
        raise _too_large(key, capacity, row, limit) from None


@dataclass
class GrowthCheck:
    """For a buffer of frames, whose size depends on how many of them turn out to repeat."""

    key: str  # the config key to blame
    capacity: int
    table_bytes: int  # of a row, without its frames
    _checks: int = 0
    _measured: tuple[int, int] | None = None  # `added` and `size`, when they were last looked at

    def check(self, added: int, size: int) -> None:
        """Each time that the transitions have doubled, asks if the rest would fit at that rate."""
        self._checks += 1
        if not (_SETTLED_ROWS <= added < self.capacity and self._checks >= _SETTLED_CHECKS):
            return
        if self._measured:
            earlier, earlier_size = self._measured
            if added < 2 * earlier:
                return
            row = (size - earlier_size) // (added - earlier) + self.table_bytes
            _require_room(self.key, self.capacity, row, memory_left() + size)
        self._measured = added, size


def _require_room(key: str, capacity: int, row: int, left: int) -> None:
    if capacity * row > left:
        limit = f"{format_bytes(left)} is left, which holds {left // row:,}"
        raise _too_large(key, capacity, row, limit)


def _too_large(key: str, capacity: int, row: int, limit: str) -> ConfigError:
    return ConfigError(
        f"{key}={capacity} does not fit in memory: it needs {format_bytes(capacity * row)}, "
        f"at {row:,} bytes a transition, and {limit}. Lower it."
    )
