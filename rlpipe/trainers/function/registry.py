"""Gives a `trainer.target` to a loop that cannot be imported, such as a notebook's."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from rlpipe.core.errors import ConfigError
from rlpipe.core.functions import import_function, importable_name
from rlpipe.envs.factories import PREFIX

Loop: TypeAlias = Callable[..., Any]
_loops: dict[str, Loop] = {}


@contextmanager
def adopted(loop: Loop) -> Iterator[str]:
    """Yields the `trainer.target` that stands for `loop`."""
    if not callable(loop):
        raise ConfigError(f"trainer: {loop!r:.80} is no function. A trainer's name is an override.")
    if importable := importable_name(loop):
        yield importable
        return
    target = PREFIX + re.sub(r"\W", "", getattr(loop, "__name__", "loop"))
    _loops[target] = loop
    try:
        yield target
    finally:
        _loops.pop(target, None)


def find(target: str) -> Loop:
    if not target.startswith(PREFIX):
        return import_function(target)
    if target not in _loops:
        raise ConfigError(
            f"{target} is a Python function, which a run does not store. Repeat the call in "
            "Python, with trainer=FUNCTION."
        )
    return _loops[target]


def pack(target: str | None) -> bytes:
    """What a worker process needs to know the target, if only this process does."""
    if target not in _loops:
        return b""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps({target: _loops[target]}))
    except Exception as error:  # whatever the function refers to may refuse in its own way
        raise ConfigError(f"trainer: {target} cannot be sent to a worker: {error}") from error


def unpack(packed: bytes) -> None:
    import cloudpickle

    _loops.update(cloudpickle.loads(packed))
