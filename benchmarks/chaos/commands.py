"""Runs rlpipe's commands within one process, so that their writes come in the same order each time.

The uploader's own code runs in a thread, which takes turns with training. A sweep's jobs run one
after another. `kills.py` has the real processes, with their real races.
"""

import io
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple
from unittest.mock import patch

from matplotlib.figure import Figure

from chaos.faults import Fault, Saboteur
from rlpipe.cli import verbs
from rlpipe.cli.main import main
from rlpipe.runner.supervisor import Supervisor
from rlpipe.store import journal
from rlpipe.tracking import store, tracker, uploader
from rlpipe.tuning import coordinator, report
from rlpipe.tuning.jobs import run_job

_STRUCK = "The fault has struck.\n"
_LONGEST_SECONDS = 300


class Ended(NamedTuple):
    code: int  # negative for a signal
    output: str

    @property
    def was_struck(self) -> bool:
        return _STRUCK in self.output


def run(command: str) -> Ended:
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        return Ended(main(shlex.split(command)), output.getvalue())


def run_with_fault(command: str, folder: Path, fault: Fault, is_tracked: bool) -> Ended:
    """Runs it in a fork, which a real SIGKILL ends if the fault is a kill."""
    with tempfile.TemporaryFile("w+", buffering=1) as output:
        if not (child := os.fork()):
            code = 99
            try:
                signal.alarm(_LONGEST_SECONDS)
                sys.stdout = sys.stderr = output
                with Saboteur(folder, fault, lambda: print(_STRUCK)).installed(is_tracked):
                    code = main(shlex.split(command))
            finally:
                os._exit(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        return Ended(code, output.read())


class _Uploader:
    """Stands in for `UploaderProcess`. It makes one round of uploads at each `take_turn`."""

    at_work: "_Uploader | None" = None

    def __init__(self, folder: Path, uri: str) -> None:
        self._upload = uploader.Upload(
            str(folder), {**os.environ, "MLFLOW_TRACKING_URI": uri}, str(Path.cwd())
        )
        self._orders, self._answers = SimpleQueue[str](), SimpleQueue[bool | None]()
        self._upload._finishing = self  # type: ignore[assignment]
        self._order, self.is_alive = "", True
        threading.Thread(target=self._serve, daemon=True).start()
        self._answers.get()
        _Uploader.at_work = self

    def _serve(self) -> None:
        is_synced = False
        try:
            is_synced = self._upload.run()
        except SystemExit:
            pass
        finally:
            self.is_alive = False
            self._answers.put(is_synced)

    def is_set(self) -> bool:
        return self._order == "finish"

    def wait(self, seconds: float) -> None:
        """Where the uploader would rest between rounds."""
        if not self.is_set():
            self._answers.put(None)
            if (order := self._orders.get()) == "end":
                raise SystemExit
            self._order = order

    def take_turn(self, order: str = "upload") -> bool | None:
        if not self.is_alive:
            return None
        self._orders.put(order)
        return self._answers.get()

    def kill(self) -> None:
        self.take_turn("end")


class _Pool:
    """Stands in for a sweep's `LocalPool`."""

    size = 1

    def __init__(self, size: int | None) -> None:
        self._jobs: list[Any] = []

    def submit(self, job: Any) -> object:
        self._jobs.append(job)
        return id(job)

    def collect(self, timeout: float) -> list[tuple[object, Any]]:
        _let_upload()
        job = self._jobs.pop(0)
        return [(id(job), run_job(job))]

    def close(self) -> None:
        pass


def _let_upload() -> None:
    if _Uploader.at_work:
        _Uploader.at_work.take_turn()


@contextmanager
def in_one_process() -> Iterator[None]:
    checkpoint = Supervisor.checkpoint

    def upload_and_checkpoint(self: Supervisor) -> None:
        """MLflow gets ahead of the last checkpoint, which is the harder case."""
        self.journal.flush()
        if not self.pause_at:  # a sweep's runs are not tracked one by one
            _let_upload()
        checkpoint(self)

    def wait_for_upload(_: object, own: _Uploader, hurry: bool) -> str | None:
        return None if own.take_turn("finish") else "the uploader gave up"

    # Waits are left out, and a clock that leaps ahead makes everything due that goes by time.
    clock = SimpleNamespace(monotonic=_leaping_clock().__next__, sleep=lambda seconds: None)
    with ExitStack() as stack:
        for replacement in (
            (verbs, "start_uploader_early", lambda: None),
            (tracker, "uploader_for", _Uploader),
            (tracker, "release", _Uploader.kill),
            (tracker.Tracker, "_wait_for_upload", wait_for_upload),
            (uploader, "time", clock),
            (uploader, "os", SimpleNamespace(environ={}, chdir=os.chdir, write=lambda *_: None)),
            (uploader, "sys", SimpleNamespace(stdout=sys.__stdout__)),
            # A new database is drafted under the process's id, and MLflow remembers each by name.
            (store, "os", SimpleNamespace(environ=os.environ, getpid=count().__next__)),
            (Figure, "savefig", _save_the_points),
            (uploader, "_FILES_SECONDS", 0),
            (Supervisor, "checkpoint", upload_and_checkpoint),
            (journal, "_FLUSH_SECONDS", time.time()),
            (coordinator, "LocalPool", _Pool),
            (report, "_REFRESH_SECONDS", 0),
        ):
            stack.enter_context(patch.object(*replacement))
        yield


def _save_the_points(figure: Figure, file: BinaryIO, **_: object) -> None:
    """In place of the picture, which takes longer to draw than a run does."""
    lines = [line.get_xydata().tolist() for axes in figure.axes for line in axes.lines]
    file.write(f"{lines}".encode())


def _leaping_clock() -> Iterator[float]:
    now = 0.0
    while True:
        yield (now := now + 1)
