"""Makes a launcher's local worker processes stop with the command that started them.

The command holds a lock on a file for as long as it lives, and writes to it when signalled.
"""

import fcntl
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from rlpipe.core.errors import Exit
from rlpipe.core.interrupts import SIGNALS, Interrupt

_POLL_SECONDS = 0.2
_DONE = b"done"  # the command ended normally, and its launcher will stop the workers


@contextmanager
def parent_lock() -> Iterator[str]:
    """Holds a lock on a temporary file, and yields its path for workers' `watch_parent`."""
    with tempfile.NamedTemporaryFile(prefix=_prefix(), buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        os.set_blocking(file.fileno(), False)
        before = signal.set_wakeup_fd(file.fileno())  # Python writes a byte for each signal
        try:
            yield file.name
        finally:
            signal.set_wakeup_fd(before)
            file.write(_DONE)


@cache
def watch_parent(lock_file: str) -> None:
    """From now on, interrupts this process if the command is signalled, and exits if it dies."""
    if Path(lock_file).name.startswith(_prefix()):
        return  # joblib runs the jobs in the command's own process if n_jobs is 1
    try:
        descriptor = os.open(lock_file, os.O_RDONLY)
    except FileNotFoundError:
        os._exit(Exit.INTERRUPTED)
    interrupt = Interrupt()
    interrupt.signalled = os.fstat(descriptor).st_size > 0
    for number in SIGNALS:
        signal.signal(number, interrupt)
    threading.Thread(target=_watch, args=(lock_file, descriptor, interrupt), daemon=True).start()


def _prefix() -> str:
    return f"rlpipe-parent-{os.getpid()}-"


def _watch(lock_file: str, descriptor: int, interrupt: Interrupt) -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        if os.fstat(descriptor).st_size:
            interrupt.signalled = True
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            break
    if not os.pread(descriptor, 4096, 0).endswith(_DONE):
        Path(lock_file).unlink(missing_ok=True)
        os._exit(Exit.INTERRUPTED)
    interrupt.signalled = True  # if the launcher failed, this job may still be running
