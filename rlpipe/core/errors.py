"""The ways in which a run ends early, and their exit codes."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum


class Exit(IntEnum):
    """Exit codes, worst first."""

    CRASHED = 1
    BAD_INPUT = 2
    DIVERGED = 4
    INTERRUPTED = 75
    GATE_NOT_PASSED = 3
    OK = 0

    @classmethod
    def worst(cls, codes: Collection[int]) -> "Exit":
        return next(code for code in cls if code in codes)


class ConfigError(ValueError):
    """Bad config or input. The message names the key or file, and the fix."""


class DamagedFile(ConfigError):
    """A stored file is missing, truncated or altered."""


class CannotWrite(OSError):
    """The disk is full, or a folder or the model registry stopped being writable."""


class WorkerFailed(RuntimeError):
    """A child process crashed, exited or hung. The message has its traceback."""


class EnvFault(ValueError):
    """An environment broke its spaces or its API. The arguments are the fault, then any advice."""

    def at(self, step: int, where: str = "an episode") -> "EnvFault":
        what, *advice = self.args
        return EnvFault(f"{what}, at step {step} of {where}", *advice)

    def __str__(self) -> str:
        return ". ".join(self.args) + "."


class Diverged(ValueError):
    """A number is NaN or infinite."""


class Interrupted(Exception):
    """The run must save and exit. The argument is the stop reason."""


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turns `sys.exit` in a user's code into an error, since its code 0 would read as a pass."""
    try:
        yield
    except SystemExit as stop:
        raise RuntimeError(f"the run's code called sys.exit({stop.code!r})") from stop


def install_extra(name: str) -> str:
    return f'In a clone of rlpipe, run: pip install ".[{name}]"'


def nearest(word: str, options: Iterable[str], likeness: float) -> str | None:
    """The option that is spelt most like `word`, if any has that likeness, from 0 to 1."""
    by_folded = {option.lower(): option for option in options}
    found = difflib.get_close_matches(word.lower(), by_folded, n=1, cutoff=likeness)
    return by_folded[found[0]] if found else None


def suggest(word: str, options: Collection[str]) -> str:
    """A "Did you mean" sentence for the option nearest to `word`, or a list if none is near."""
    if meant := nearest(word, options, 0.5):
        return f"Did you mean {meant}?"
    return f"Choose from {', '.join(sorted(set(options)))}."
