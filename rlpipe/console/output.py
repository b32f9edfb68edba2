"""Printing that can neither stop a run nor send control characters to the terminal."""

import os
import sys
from typing import TextIO

from rlpipe.core.text import printable


def say(text: str) -> None:
    """Prints `text` with control characters escaped, and ignores a failure to write."""
    _print("\n".join(map(printable, text.split("\n"))), sys.stdout, ignored=OSError)


def say_on_stderr(text: str) -> None:
    # Looked up each time: the progress bar swaps `sys.stderr`, to print above itself.
    _print(text, sys.stderr, ignored=OSError)


def answer(text: object) -> None:
    """Prints what a command is for, as it is. A reader such as `head` may leave before its end."""
    _print(text, sys.stdout, ignored=BrokenPipeError)


def _print(text: object, stream: TextIO, ignored: type[OSError]) -> None:
    try:
        print(text, file=stream, flush=True)
    except ignored:  # Python would try again at exit, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
