"""Turns signals and a time limit into a stop at the next safe point."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rlpipe.core.errors import Exit, Interrupted

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)


class _Abandoned(BaseException):
    """Raised by a signal in `abandonable`. Not an `Exception`, which other code might catch."""


class Interrupt:
    """A signal handler that only records the signal, so that `check` can raise at a safe point."""

    def __init__(self) -> None:
        self.signalled = False
        self.received: set[int] = set()
        self._is_abandonable = False
        self._deadline = math.inf

    def set_time_limit(self, seconds: float | None) -> None:
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds

    def check(self) -> None:
        if self.signalled:
            raise Interrupted("signal")
        if time.monotonic() >= self._deadline:
            raise Interrupted("max_seconds")

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """Lets a signal interrupt the block anywhere. For long work that is safe to abandon."""
        try:
            try:
                self._is_abandonable = True
                self.check()
                yield
            finally:
                self._is_abandonable = False
        except _Abandoned:
            raise Interrupted("signal") from None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            os._exit(Exit.INTERRUPTED)  # as safe as SIGKILL, which every write survives
        self.received.add(number)
        self.signalled = True
        if self._is_abandonable:
            self._is_abandonable = False
            raise _Abandoned


@contextmanager
def catching_signals() -> Iterator[Interrupt]:
    """Handles `SIGNALS` with an `Interrupt`, and yields it.

    Nested uses share one, so a signal during start-up is not forgotten.
    """
    current = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield Interrupt()  # only the main thread can handle signals
    elif isinstance(current, Interrupt):
        yield current
    else:
        interrupt = Interrupt()
        previous = {number: signal.signal(number, interrupt) for number in SIGNALS}
        try:
            yield interrupt
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def leave_to_parent(number: int, frame: FrameType | None) -> None:
    """A worker's handler. A signal to the whole job is for its parent, which has to save."""


@contextmanager
def blocking_signals() -> Iterator[None]:
    """Blocks `SIGNALS`, so that a child started meanwhile inherits the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _block_for_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


def _unblock_after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _use_plain_handlers() -> None:
    for number in SIGNALS:
        handler = signal.getsignal(number)
        if isinstance(handler, Interrupt) or handler is leave_to_parent:
            is_ctrl_c = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if is_ctrl_c else signal.SIG_DFL)
    _unblock_after_fork()


# A helper process that an environment forks must end on SIGTERM, as in plain Python. Signals wait
# while its handlers are changed, since one that came sooner would be lost.
_forking = threading.local()
os.register_at_fork(
    before=_block_for_fork, after_in_parent=_unblock_after_fork, after_in_child=_use_plain_handlers
)
