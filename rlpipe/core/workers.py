"""Runs an object in a child process, which reports its errors and never outlives its parent."""

import faulthandler
import logging
import os
import select
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import numpy as np

from rlpipe.core import user_log
from rlpipe.core.errors import ConfigError, Diverged, EnvFault, WorkerFailed
from rlpipe.core.interrupts import SIGNALS, blocking_signals, leave_to_parent
from rlpipe.core.text import how_it_ended

_DUMP_STACK = signal.SIGUSR2
_CLOSE_SECONDS = 10.0
_SLICE_SECONDS = 0.25

log = logging.getLogger(__name__)


class Worker:
    """Calls the methods of the object that `make` returns, in a child process.

    The first `receive` waits for `make` to finish. It forks, so the child has the parent's
    registered environments and shared buffers. It does so without `multiprocessing`, which forbids
    children to a sweep's or a launcher's workers.
    """

    def __init__(
        self, name: str | Callable[[], str], make: Callable[[], Any], timeout: float
    ) -> None:
        """A function for `name` says which part is at work. Each part gets the whole `timeout`."""
        self._name = name if callable(name) else lambda: name
        self._timeout = timeout
        self._pipe, theirs = Pipe()
        self._stack = tempfile.TemporaryFile()  # noqa: SIM115
        self._status: int | None = None
        sys.stdout.flush()
        with blocking_signals():  # until the child has its handlers
            parent, self._pid = os.getpid(), os.fork()
            if not self._pid:
                _serve(make, theirs, parent, self._stack.fileno())
        theirs.close()
        self._replies = select.poll()
        self._replies.register(self._pipe, select.POLLIN)

    def send(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # `receive` reports a dead child
            self._pipe.send((method, arguments))

    def receive(self) -> Any:
        if not self._wait(self._timeout):
            raise WorkerFailed(
                f"{self._name()} gave no answer within env.worker_timeout={self._timeout:g} "
                f"seconds.\n{self._dump_stack_and_kill()}".rstrip()
            )
        try:
            error, value, *logged = self._pipe.recv()
        except (EOFError, OSError):
            raise WorkerFailed(f"{self._name()} {how_it_ended(self._reap())}.") from None
        if error is WorkerFailed:
            raise WorkerFailed(f"{self._name()} crashed.\n{value}")
        if error:
            raise error(*value)
        if logged:
            user_log.add(*logged)
        return value

    def has_answered(self, seconds: float) -> bool:
        """Waits that long at most for `receive` to have an answer, or a death to report."""
        return bool(self._replies.poll(seconds * 1000))

    def kill(self) -> None:
        """Closes it at once, for a child that has nothing to save."""
        if self._status is None:
            self._reap()
        self.close()

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def close(self) -> None:
        if self._status is None:
            self.send("close")
            self._replies.modify(self._pipe, select.POLLHUP)
            if not self._wait(seconds := min(self._timeout, _CLOSE_SECONDS)):
                log.warning("%s did not close within %g s, so it is killed.", self._name(), seconds)
            self._reap()
        self._pipe.close()
        self._stack.close()

    def _wait(self, seconds: float) -> bool:
        """Whether the pipe is ready in time. Polls in slices, so a suspension costs only one."""
        at_work, waited = None, 0.0
        while not self._replies.poll(_SLICE_SECONDS * 1000):
            waited = waited + _SLICE_SECONDS if at_work == self._name() else _SLICE_SECONDS
            at_work = self._name()
            if waited >= seconds:
                return False
        return True

    def _dump_stack_and_kill(self) -> str:
        os.kill(self._pid, _DUMP_STACK)
        time.sleep(0.5)
        self._reap()
        self._stack.seek(0)
        return self._stack.read().decode()

    def _reap(self) -> int:
        os.kill(self._pid, signal.SIGKILL)  # harmless if it is already exiting
        self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


def _serve(make: Callable[[], Any], pipe: Connection, parent: int, stack: int) -> NoReturn:
    served: Any = None
    try:
        np.random.seed()  # or what draws before a seeded reset would be alike in all workers
        signal.set_wakeup_fd(-1)
        for number in SIGNALS:
            signal.signal(number, leave_to_parent)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        faulthandler.register(_DUMP_STACK, stack, all_threads=False)
        threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
        served = make()
        pipe.send((None, None))
        logged: user_log.Logged = {}
        with user_log.collecting_into(logged):
            for method, arguments in iter(pipe.recv, ("close", ())):
                value = getattr(served, method)(*arguments)
                pipe.send((None, value, logged) if logged else (None, value))
                logged.clear()
    except (ConfigError, Diverged, EnvFault) as error:
        pipe.send((type(error), tuple(map(str, error.args))))
    except BaseException:
        pipe.send((WorkerFailed, traceback.format_exc().rstrip()))
    finally:
        with suppress(BaseException):
            if hasattr(served, "close"):
                served.close()
            sys.stdout.flush()
        os._exit(0)


def _die_with(parent: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [_DUMP_STACK])
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
