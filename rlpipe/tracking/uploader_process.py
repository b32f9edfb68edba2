"""The uploader as its parent sees it. One process can serve a command's runs in turn."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rlpipe.core.interrupts import blocking_signals


class UploaderProcess:
    """Making one starts the process, which imports MLflow and then waits for a folder."""

    def __init__(self) -> None:
        with blocking_signals():  # the uploader must survive a signal to the whole job
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", "rlpipe.tracking.uploader"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        self._setting: dict[str, Any] | None = None  # its runs' variables and working folder

    @property
    def is_alive(self) -> bool:
        return self.child.poll() is None

    def can_serve(self, setting: dict[str, Any]) -> bool:
        """Whether it has served no other setting, whose credentials MLflow would have cached."""
        return self.is_alive and self._setting in (None, setting)

    def begin(self, folder: Path, setting: dict[str, Any]) -> None:
        # Through the pipe, since every user can see arguments, and a URI may hold a password.
        self._setting = setting
        self._send(json.dumps({"folder": str(folder), **setting}))

    def ask_to_finish(self) -> None:
        self._send("")

    def _send(self, line: str) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):  # whoever waits for it finds it dead
            self.child.stdin.write(f"{line}\n".encode())

    def kill(self) -> None:
        with self.child as child:
            child.kill()


_idle: ContextVar[list[UploaderProcess] | None] = ContextVar("idle", default=None)


@contextmanager
def reusing_uploaders() -> Iterator[None]:
    """Within it, an uploader that has synced a run waits for the next. Nested uses share one."""
    if _idle.get() is not None:
        yield
        return
    idle: list[UploaderProcess] = []
    token = _idle.set(idle)
    try:
        yield
    finally:
        _idle.reset(token)
        for uploader in idle:
            uploader.kill()


def start_uploader_early() -> None:
    """Within `reusing_uploaders`, lets MLflow be imported while the run is still being built."""
    if (idle := _idle.get()) == []:
        idle.append(UploaderProcess())


def uploader_for(folder: Path, uri: str) -> UploaderProcess:
    """An uploader that is at work on `folder`, with this process's present environment."""
    setting = {"environment": {**os.environ, "MLFLOW_TRACKING_URI": uri}, "cwd": str(Path.cwd())}
    uploader = idle.pop() if (idle := _idle.get()) else UploaderProcess()
    if not uploader.can_serve(setting):
        uploader.kill()
        uploader = UploaderProcess()
    uploader.begin(folder, setting)
    return uploader


def release(uploader: UploaderProcess) -> None:
    """Takes back an uploader that has synced its folder."""
    if (idle := _idle.get()) is None:
        uploader.kill()
    else:
        idle.append(uploader)
