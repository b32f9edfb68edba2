"""The `Pool` protocol for running jobs, and the default pool of local processes."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol

from rlpipe.core.interrupts import SIGNALS, blocking_signals, catching_signals
from rlpipe.core.limits import usable_cores
from rlpipe.tuning.jobs import Job, Outcome, run_job

_SAVE_SECONDS = 10.0


class Pool(Protocol):
    size: int

    def submit(self, job: Job) -> object:
        """Starts a job, and returns a ticket for it. At most `size` are under way."""

    def collect(self, timeout: float) -> list[tuple[object, Outcome]]: ...

    def close(self) -> None: ...


class LocalPool:
    """A `Pool` of long-lived processes. Each has its own pipe, so a death loses only one job."""

    def __init__(self, size: int | None) -> None:
        self.size = size or usable_cores()
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: set[Connection] = set()

    def submit(self, job: Job) -> object:
        pipe = next(iter(self._processes.keys() - self._busy), None) or self._start_worker()
        self._busy.add(pipe)
        with suppress(OSError):  # `collect` reports a dead worker
            pipe.send(job)
        return pipe

    def _start_worker(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(theirs,))
        resource_tracker.ensure_running()  # now, since starting it unblocks signals
        with blocking_signals():  # the worker unblocks them once it has its handlers
            process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def collect(self, timeout: float) -> list[tuple[object, Outcome]]:
        ready = wait(self._busy, timeout)
        return [(pipe, self._receive(pipe)) for pipe in list(self._busy) if pipe in ready]

    def _receive(self, pipe: Connection) -> Outcome:
        self._busy.remove(pipe)
        with suppress(EOFError, OSError):
            outcome: Outcome = pipe.recv()
            if outcome.status == "interrupted":  # it would interrupt every later job too
                self._retire(pipe)
            return outcome
        return Outcome("lost", error=f"Its worker died, with exit code {self._retire(pipe)}.")

    def _retire(self, pipe: Connection, patience: float = _SAVE_SECONDS) -> int | None:
        process = self._processes.pop(pipe)
        pipe.close()
        process.join(patience)
        process.kill()
        process.join()
        return process.exitcode

    def close(self) -> None:
        """Stops all workers, after giving busy ones time to save their runs."""
        for pipe in self._busy:
            self._processes[pipe].terminate()
        deadline = time.monotonic() + _SAVE_SECONDS
        for pipe in list(self._processes):
            self._retire(pipe, max(deadline - time.monotonic(), 0))


def _work(pipe: Connection) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with catching_signals(), suppress(EOFError, OSError):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        while True:
            pipe.send(run_job(pipe.recv()))
    sys.stdout.flush()
    os._exit(0)  # tearing the libraries down would only keep the coordinator waiting


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
