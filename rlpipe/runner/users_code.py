"""Keeps what a user's environment, wrapper or callback does to the process inside one command."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from rlpipe.core.errors import exit_as_error
from rlpipe.core.interrupts import Interrupt, catching_signals
from rlpipe.envs.generators import globals_put_back


@contextmanager
def running_users_code() -> Iterator[tuple[Interrupt, ExitStack]]:
    """Yields the signals' handler, and a stack for what must be closed at the end.

    Afterwards the working folder and the global random generators are as they were.
    """
    with (
        exit_as_error(),
        catching_signals() as interrupt,
        chdir(Path.cwd()),
        globals_put_back(),
        ExitStack() as cleanup,
    ):
        yield interrupt, cleanup
