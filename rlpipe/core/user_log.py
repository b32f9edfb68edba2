"""`rlpipe.log`: collects the user's own numbers for the run in progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import SupportsFloat, TypeAlias

from rlpipe.core.metric_names import LONGEST_NAME

Logged: TypeAlias = dict[str, list[float]]  # by name, the sum of the values and their count

_collected: ContextVar[Logged | None] = ContextVar("collected", default=None)


def log(name: str, value: SupportsFloat) -> None:
    """Logs a number as `custom/NAME`, at the current step. Outside training it does nothing.

    Call it from a callback, an environment or a plug-in. Values at one step give their mean.
    """
    if not (isinstance(name, str) and 0 < len(name) <= LONGEST_NAME):
        raise ValueError(f"rlpipe.log: a name is 1 to {LONGEST_NAME} characters: {name!r:.80}")
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"rlpipe.log: {name} must be one number, not {value!r:.80}") from None
    add({name: [number, 1]})


def add(logged: Logged) -> None:
    """Adds to what is being collected, if anything is."""
    if (collected := _collected.get()) is not None:
        for name, (total, count) in logged.items():
            so_far = collected.setdefault(name, [0.0, 0])
            so_far[0] += total
            so_far[1] += count


@contextmanager
def collecting_into(logged: Logged | None) -> Iterator[None]:
    token = _collected.set(logged)
    try:
        yield
    finally:
        _collected.reset(token)


@contextmanager
def muted() -> Iterator[None]:
    """Drops what is logged in steps that are not training's: an evaluation's, or replayed ones."""
    with collecting_into(None):
        yield
