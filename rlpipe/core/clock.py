"""The clock that times training. It stands still while kernels are compiled or loaded.

Only a process's first run does that, and a sweep must not take that run for a slow one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_seconds_stopped = 0.0


def now() -> float:
    return time.monotonic() - _seconds_stopped


@contextmanager
def stopped() -> Iterator[None]:
    global _seconds_stopped
    began = time.monotonic()
    try:
        yield
    finally:
        _seconds_stopped += time.monotonic() - began
