"""Printing that can neither stop a run nor send control characters to the terminal."""

import os
import sys

from rlpipe.core.text import printable


def say(text: str) -> None:
    """Prints `text` with control characters escaped, and ignores a failure to write."""
    try:
        print(*map(printable, text.split("\n")), sep="\n", flush=True)
    except OSError:  # a closed pipe or a full disk must not stop a run
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
