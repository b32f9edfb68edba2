"""A pipe that takes the place of a child process's stdout or stderr, and is read as lines."""

import os
from contextlib import suppress
from multiprocessing.connection import Pipe

_PIPE_BYTES = 1 << 20  # one read of this size empties a pipe


class LinePipe:
    def __init__(self) -> None:
        # Connections rather than bare descriptors, since a spawned process can be given those.
        self.reader, self.writer = Pipe(duplex=False)
        os.set_blocking(self.reader.fileno(), False)
        self._unfinished = b""

    def read_lines(self, is_last: bool) -> list[str]:
        """The lines written since the last call. An unfinished one waits, unless `is_last`."""
        data, self._unfinished = self._unfinished, b""
        with suppress(BlockingIOError):
            data += os.read(self.reader.fileno(), _PIPE_BYTES)
        if not (is_last or data.endswith((b"\n", b"\r"))) and data:
            *lines, self._unfinished = data.splitlines()
        else:
            lines = data.splitlines()
        return [line.decode(errors="backslashreplace") for line in lines]
