"""A running script: its signals, its exit code, and its output with the secrets taken out."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from rlpipe.core.interrupts import blocking_signals
from rlpipe.core.secrets import scrub_message
from rlpipe.core.text import printable

_KEEPER = Path(__file__).with_name("keeper.py")
_LONGEST_LINE = 1 << 20  # in bytes. One read of this size empties a pipe
_LAST_LINES, _SHOWN_WIDTH = 20, 300
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


class ScriptProcess:
    """Starts `command` with no shell and no input. After `close`, nothing of it is left."""

    def __init__(self, command: Sequence[str], folder: Path, log: BinaryIO) -> None:
        self.exit_code: int | None = None  # negative for a signal
        self._log, self._unfinished = log, b""
        self._last_lines = deque[str](maxlen=_LAST_LINES)
        self._line, theirs = socket.socketpair()
        keeper = [sys.executable, "-I", "-S", str(_KEEPER), str(os.getpid()), str(theirs.fileno())]
        with theirs, blocking_signals():
            self._keeper = subprocess.Popen(
                [*keeper, *command],
                cwd=folder,
                env={"PYTHONUNBUFFERED": "1", **os.environ, "PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that the keeper survives a SIGKILL of our group
            )
        assert self._keeper.stdout
        self._output = self._keeper.stdout
        os.set_blocking(self._output.fileno(), False)

    def wait(self, seconds: float) -> None:
        """Waits for output or for the script's end, and takes whichever came."""
        ready = select.select([self._output.fileno(), self._line.fileno()], [], [], seconds)[0]
        if self._line.fileno() in ready:
            self.exit_code = int(self._line.recv(16) or -signal.SIGKILL)
        self._copy_output()

    def send(self, number: int) -> None:
        """Signals the script, and those of its children that have not left its group."""
        with suppress(ProcessLookupError, PermissionError):  # it has ended
            os.killpg(self._keeper.pid, number)

    def close(self) -> None:
        with self._line, self._output:
            if self.exit_code is None:
                with suppress(OSError):
                    self._line.shutdown(socket.SHUT_WR)
                self.exit_code = int(self._line.recv(16) or -signal.SIGKILL)
            self.send(signal.SIGKILL)  # in case the keeper was killed before it could
            self._keeper.wait()
            self._copy_output()

    @property
    def last_lines(self) -> list[str]:
        """The end of the output, fit for a terminal."""
        plain = (scrub_message(_TERMINAL_CODE.sub("", line)) for line in self._last_lines)
        return [printable(line.expandtabs())[:_SHOWN_WIDTH] for line in plain]

    def _copy_output(self) -> None:
        """Logs whole lines only, since a secret could be split between two reads."""
        data = self._unfinished
        with suppress(BlockingIOError):
            data += os.read(self._output.fileno(), _LONGEST_LINE)
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if self.exit_code is not None or len(data) - end > _LONGEST_LINE:
            end = len(data)
        self._unfinished = data[end:]
        if text := scrub_message(data[:end].decode(errors="backslashreplace")):
            self._log.write(text.encode())
            self._log.flush()
            self._last_lines.extend(filter(str.strip, text.splitlines()))
