"""A pool of local processes that save on a signal, and never outlive their parent."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any, Generic, TextIO, TypeVar

from rlpipe.core.interrupts import SIGNALS, blocking_signals, catching_signals
from rlpipe.core.line_pipe import LinePipe

STDOUT, STDERR = 1, 2
_SAVE_SECONDS = 10.0

Job = TypeVar("Job")
Result = TypeVar("Result")
Around = Callable[[], AbstractContextManager[Any]]


@contextmanager
def _without_main() -> Iterator[None]:
    """Keeps a new process from running the user's script again, which would start more of them."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class _Worker:
    """One process, with a pipe for its jobs and results, and one for each captured stream."""

    def __init__(
        self, work: Callable[[Any], Any], around: Around, streams: tuple[int, ...]
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.outputs = {stream: LinePipe() for stream in streams}
        writers = {stream: output.writer for stream, output in self.outputs.items()}
        self.process = context.Process(target=_serve, args=(work, around, theirs, writers))
        resource_tracker.ensure_running()  # now, since starting it unblocks signals
        with blocking_signals(), _without_main():  # the worker unblocks them once it has handlers
            self.process.start()
        for end in (theirs, *writers.values()):
            end.close()

    def is_done(self) -> bool:
        # A dead worker's pipe stays open if a process that it forked lives on.
        return self.pipe.poll() or not self.process.is_alive()

    def stop(self, patience: float = _SAVE_SECONDS) -> int:
        """Ends the process, by force after `patience` seconds, and returns its exit code."""
        for end in (self.pipe, *(output.reader for output in self.outputs.values())):
            end.close()
        self.process.join(patience)
        self.process.kill()
        self.process.join()
        assert self.process.exitcode is not None
        return self.process.exitcode


class ProcessPool(Generic[Job, Result]):
    """Calls `work` in long-lived processes. Each has its own pipe, so a death loses only one job.

    `on_death` makes that job's result from the process's exit code. `on_line`, if given, gets each
    line that a job prints, with the job and `STDOUT` or `STDERR`. Each process runs all its jobs
    inside one `around()`.
    """

    def __init__(
        self,
        work: Callable[[Job], Result],
        on_death: Callable[[int], Result],
        on_line: Callable[[Job, int, str], None] | None = None,
        around: Around = nullcontext,
    ) -> None:
        self._work, self._on_death, self._on_line = work, on_death, on_line
        self._around = around
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Job] = {}

    def submit(self, job: Job) -> object:
        """Starts a job, in a new process if none is idle, and returns a ticket for it."""
        streams = (STDOUT, STDERR) if self._on_line else ()
        worker = self._idle.pop() if self._idle else _Worker(self._work, self._around, streams)
        self._busy[worker] = job
        with suppress(OSError):  # `collect` reports a dead worker
            worker.pipe.send(job)
        return worker

    def collect(self, timeout: float) -> list[tuple[object, Result]]:
        """Waits up to `timeout` seconds, and returns the ticket and result of each ended job."""
        outputs = [output.reader for worker in self._busy for output in worker.outputs.values()]
        wait([*(worker.pipe for worker in self._busy), *outputs], timeout)
        done = [worker for worker in self._busy if worker.is_done()]
        if self._on_line:
            for worker, job in self._busy.items():
                for stream, output in worker.outputs.items():
                    for line in output.read_lines(is_last=worker in done):
                        self._on_line(job, stream, line)
        return [(worker, self._receive(worker)) for worker in done]

    def _receive(self, worker: _Worker) -> Result:
        del self._busy[worker]
        with suppress(EOFError, OSError):
            if worker.pipe.poll():
                result: Result
                result, was_signalled = worker.pipe.recv()
                if was_signalled:  # it would interrupt every later job too
                    worker.stop()
                else:
                    self._idle.append(worker)
                return result
        return self._on_death(worker.stop())

    def interrupt(self) -> None:
        """Tells the jobs under way to save and end. `collect` still gives their results."""
        for worker in self._busy:
            worker.process.terminate()

    def close(self) -> None:
        """Stops all workers, after giving busy ones time to save their runs."""
        self.interrupt()
        deadline = time.monotonic() + _SAVE_SECONDS
        for worker in (*self._idle, *self._busy):
            worker.stop(max(deadline - time.monotonic(), 0))
        self._idle, self._busy = [], {}


def _serve(
    work: Callable[[Any], Any], around: Around, pipe: Connection, writers: dict[int, Connection]
) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if writers:
        sys.stdout, sys.stderr = (_redirect(stream, writers[stream]) for stream in (STDOUT, STDERR))
    with catching_signals() as interrupt, around(), suppress(EOFError, OSError):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        while True:
            result = work(pipe.recv())
            with suppress(OSError, ValueError):  # a closed log must not lose the result
                sys.stdout.flush()
                sys.stderr.flush()
            pipe.send((result, interrupt.signalled))
            gc.collect()  # a job's parts refer to each other, and would pile up
            if not gc.get_freeze_count():
                gc.freeze()  # so that later collections skip the libraries
    os._exit(0)  # tearing the libraries down would only keep the parent waiting


def _redirect(stream: int, writer: Connection) -> TextIO:
    os.dup2(writer.fileno(), stream)  # so that what a C library prints is captured too
    return open(
        stream, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
    )


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
