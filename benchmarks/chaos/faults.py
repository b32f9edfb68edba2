"""Sees each write that a command makes, and can fail one of them.

It hooks Python's file functions and MLflow's client, beneath `rlpipe.core.disk`. So it also sees
what libraries write, and whatever goes around that module.
"""

import builtins
import errno
import io
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import rlpipe

KILLS = ("kill before", "kill after")
KINDS = {  # what can go wrong with each operation
    "create": (*KILLS, "full disk"),
    "mkdir": (*KILLS, "full disk"),
    "write": (*KILLS, "torn", "full disk"),
    "fsync": ("full disk",),  # a kill here leaves what a kill after the write does
    "rename": (*KILLS, "full disk"),
    "truncate": KILLS,
    "delete": KILLS,
    "rmdir": KILLS,
    "mlflow": (*KILLS, "error", "lost reply"),
}
_CHANGES_MLFLOW = re.compile(r"(create|set|log|update|delete)_")
_RANDOM_NAME = re.compile(r"[0-9a-f]{32}|(?<=\.draft)\d+|(?<=tfevents).*|(?<=\.artifact\.).*")
_PACKAGE = f"{Path(rlpipe.__file__).parent}/"


class Write(NamedTuple):
    operation: str
    target: str  # a path, or a method of MLflow's client
    number: int  # among that operation's on that target, from 1

    def __str__(self) -> str:
        return f"{self.operation} {self.target} #{self.number}"


class Fault(NamedTuple):
    write: Write
    kind: str
    share: float = 0.5  # of the bytes that a torn or refused write leaves on the disk


class Saboteur:
    """Watches the writes under `folder`. `on_strike` is called just before the `fault` happens."""

    def __init__(
        self, folder: Path, fault: Fault | None = None, on_strike: Callable[[], None] = lambda: None
    ) -> None:
        self.seen: dict[Write, list[str]] = {}  # each with the `_callers` that led to it
        self._folder, self._fault, self._on_strike = f"{folder}/", fault, on_strike
        self._counts = Counter[tuple[str, str]]()
        self._is_full = self._is_in_mlflow = False

    @contextmanager
    def installed(self, with_mlflow: bool) -> Iterator[None]:
        hooks: list[tuple[Any, str, Any]] = [
            (os, "open", self._os_open(os.open)),
            (os, "fsync", self._fsync),
            (os, "mkdir", self._on_path("mkdir", os.mkdir, exists=False)),
            (os, "rmdir", self._on_path("rmdir", os.rmdir)),
            (os, "truncate", self._on_path("truncate", os.truncate)),
            *((os, f, self._on_path("delete", getattr(os, f))) for f in ("unlink", "remove")),
            *((os, f, self._on_path("rename", getattr(os, f))) for f in ("rename", "replace")),
            *((module, "open", self._open(io.open)) for module in (io, builtins)),
        ]
        if with_mlflow:
            from mlflow import MlflowClient

            from rlpipe.tracking import mirror

            calls = [(MlflowClient, f) for f in vars(MlflowClient) if _CHANGES_MLFLOW.match(f)]
            calls.append((mirror, "insert_points"))
            hooks += [(owner, f, self._mlflow(f, getattr(owner, f))) for owner, f in calls]
        with ExitStack() as stack:
            for hook in hooks:
                stack.enter_context(patch.object(*hook))
            yield

    def _do(self, operation: str, target: str, whole: Callable[[], Any], part: Any = None) -> Any:
        """Does the operation, unless it is the one to fail. `part(share)` does some of it."""
        target = _RANDOM_NAME.sub("*", target)
        self._counts[operation, target] += 1
        write, fault = Write(operation, target, self._counts[operation, target]), self._fault
        if not fault:
            self.seen[write] = _callers()
        if self._is_full and operation == "write":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if not fault or fault.write != write:
            return whole()
        self._on_strike()
        if fault.kind in ("error", "lost reply"):
            return _fail_to_answer(whole, is_received=fault.kind == "lost reply")
        if fault.kind == "kill after":
            _ignoring_errors(whole)
        elif part and fault.kind in ("torn", "full disk"):
            part(fault.share)
        if fault.kind != "full disk":
            os.kill(os.getpid(), signal.SIGKILL)
        self._is_full = True
        named = () if operation in ("write", "fsync") else (self._folder + target,)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), *named)

    def _name(self, path: Any, folder: int | None = None) -> str | None:
        """The path within the watched folder, if it is there. It may be a descriptor."""
        if isinstance(path, int):
            path = Path(f"/proc/self/fd/{path}").readlink()
        start = Path.cwd() if folder is None else Path(f"/proc/self/fd/{folder}").readlink()
        whole = os.path.normpath(start / os.fsdecode(path))
        return whole.removeprefix(self._folder) if whole.startswith(self._folder) else None

    def _on_path(self, operation: str, real: Any, exists: bool = True) -> Any:
        def hooked(path: Any, *more: Any, **named: Any) -> Any:
            name = self._name(path, named.get("dir_fd"))
            if not name or os.path.lexists(self._folder + name) != exists:  # it changes nothing
                return real(path, *more, **named)
            return self._do(operation, name, lambda: real(path, *more, **named))

        return hooked

    def _os_open(self, real: Any) -> Any:
        creating = self._on_path("create", real, exists=False)
        return lambda path, flags, *more, **named: (creating if flags & os.O_CREAT else real)(
            path, flags, *more, **named
        )

    def _fsync(self, descriptor: int) -> None:
        """It only may fail. No kill loses what the system has been given, so nothing is synced."""
        if (name := self._name(descriptor)) and Path(self._folder, name).is_file():
            self._do("fsync", name, lambda: None)

    def _open(self, real: Any) -> Any:
        do = self._do

        class Watched(io.FileIO):
            target: str

            def write(self, data: Any) -> int:
                def part(share: float) -> int:
                    return io.FileIO.write(self, data[: int(len(data) * share)])

                return int(do("write", self.target, lambda: part(1), part))

            def fileno(self) -> int:
                if sys._getframe(1).f_code.co_name.startswith("_fastcopy"):  # it would skip `write`
                    raise io.UnsupportedOperation
                return super().fileno()

        def hooked(file: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
            if not ({*mode} & {*"wax+"} and (name := self._name(file))):
                return real(file, mode, *more, **named)
            raw_mode = mode.replace("b", "").replace("t", "")
            if isinstance(file, int) or ("w" not in mode and os.path.lexists(file)):
                raw = Watched(file, raw_mode)
            else:
                raw = do("create", name, lambda: Watched(file, raw_mode))
            raw.target = name
            buffered = (io.BufferedRandom if "+" in mode else io.BufferedWriter)(raw)
            return buffered if "b" in mode else io.TextIOWrapper(buffered, "utf-8")

        return hooked

    def _mlflow(self, method: str, real: Any) -> Any:
        def hooked(*arguments: Any, **named: Any) -> Any:
            if self._is_in_mlflow:  # one method of the client has called another
                return real(*arguments, **named)
            self._is_in_mlflow = True
            try:
                return self._do("mlflow", method, lambda: real(*arguments, **named))
            finally:
                self._is_in_mlflow = False

        return hooked


def _fail_to_answer(call: Callable[[], Any], is_received: bool) -> Any:
    from mlflow.exceptions import MlflowException

    if is_received:
        _ignoring_errors(call)
        if os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] != "0":
            return call()  # as MLflow's client for a server may
    raise MlflowException("API request failed with error code 503 != 200")


def _ignoring_errors(call: Callable[[], Any]) -> None:
    """Whoever asked never hears how it went."""
    try:
        call()
    except Exception:
        return


def _callers() -> list[str]:
    """rlpipe's lines on the stack, innermost first, after `library` if one made the write."""
    found, frame = list[str](), sys._getframe().f_back
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_PACKAGE):
            found.append(f"{file.removeprefix(_PACKAGE)}:{frame.f_lineno} {frame.f_code.co_name}")
        elif "site-packages" in file and not found:
            found.append("library")
        frame = frame.f_back
    return found
