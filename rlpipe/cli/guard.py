"""Turns exceptions and warnings into plain messages and exit codes."""

import errno
import logging
import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rlpipe.console.output import say_on_stderr
from rlpipe.core.errors import (
    CannotWrite,
    ConfigError,
    Diverged,
    EnvFault,
    Exit,
    Interrupted,
    WorkerFailed,
    exit_as_error,
)
from rlpipe.core.secrets import scrub_message
from rlpipe.core.text import shorten

_NAME_TOO_LONG = "a name in that path is past the file system's limit, which is 255 bytes on most."


def guarded(verb: Callable[..., int], *arguments: Any) -> int:
    """Calls `verb` and returns its exit code. An exception becomes a message and an exit code."""
    try:
        with _printing_warnings(), exit_as_error():
            return int(verb(*arguments))
    except ConfigError as error:
        code, message = Exit.BAD_INPUT, f"rlpipe: {error}"
    except Diverged as error:
        code, message = Exit.DIVERGED, f"rlpipe: {error}"
    except (CannotWrite, EnvFault, WorkerFailed) as error:
        code, message = Exit.CRASHED, f"rlpipe: {error}"
    except Interrupted:
        code, message = Exit.INTERRUPTED, "rlpipe: interrupted"
    except Exception as error:
        code, message = Exit.CRASHED, traceback.format_exc().rstrip()
        if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
            name = shorten(str(error.filename))
            code, message = Exit.BAD_INPUT, f"rlpipe: {name}: {_NAME_TOO_LONG}"
    say_on_stderr(_plain(message))
    return int(code)


@contextmanager
def _printing_warnings() -> Iterator[None]:
    log = logging.getLogger("rlpipe")
    before = log.handlers, log.propagate
    log.handlers, log.propagate = [_Warnings()], False
    usual = warnings.formatwarning
    warnings.formatwarning = lambda *parts, **named: _plain(usual(*parts, **named))
    try:
        yield
    finally:
        log.handlers, log.propagate = before
        warnings.formatwarning = usual


def _plain(message: str) -> str:
    """Strips credentials, and the colours that Gymnasium adds even without a terminal."""
    return scrub_message(re.sub(r"\x1b\[[\d;]*m", "", message))


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say_on_stderr(f"Warning: {scrub_message(record.getMessage())}")
