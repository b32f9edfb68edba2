"""Hashes code that may be in no file, such as a notebook's, to notice when it has changed."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import partial
from types import CodeType
from typing import Any

_PLAIN = (bool, int, float, str, type(None))
_MOST_ITEMS, _MOST_DEPTH = 100, 6  # more is data, and not a setting


def digest_of(*members: object) -> str:
    """A hash of functions' code, and of the plain values that they close over."""
    return hashlib.sha256(repr([*map(list, map(_code_and_values, members))]).encode()).hexdigest()


def _code_and_values(thing: Any, depth: int = 0) -> Iterator[object]:
    """Code and plain values, without the names of files and the numbers of lines."""
    parts: list[Any] = []
    if isinstance(thing, _PLAIN):
        yield thing
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names
        parts = list(thing.co_consts)
    elif isinstance(thing, list | tuple | dict):
        parts = list(thing.items() if isinstance(thing, dict) else thing)[:_MOST_ITEMS]
    elif isinstance(thing, partial):
        parts = [thing.func, thing.args, thing.keywords]
    elif inspect.isfunction(thing):
        used = inspect.getclosurevars(thing)
        values = *(thing.__defaults__ or ()), *used.nonlocals.values()
        parts = [thing.__code__, *(value for value in values if isinstance(value, (*_PLAIN, dict)))]
        called = filter(inspect.isfunction, (*values, *used.globals.values()))
        parts += [own for own in called if own.__module__ == thing.__module__]
    for part in parts if depth < _MOST_DEPTH else ():
        yield from _code_and_values(part, depth + 1)
