"""How an exported model gives a Tuple or Dict action: as one row, with each part's own values."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.core.protocols import Array
from rlpipe.envs.actions import nested
from rlpipe.envs.spaces import Space, leaves


def is_nested(space: Space | None) -> bool:
    return isinstance(space, spaces.Tuple | spaces.Dict)


def shape_and_dtype(space: Space) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype of one action, as a model gives it."""
    if not is_nested(space):
        return space.shape or (), np.dtype(space.dtype)
    parts = list(_columns(space))
    is_double = not all(_fits_float32(part) for _, part, _ in parts)
    return (parts[-1][2].stop,), np.dtype(np.float64 if is_double else np.float32)


def _fits_float32(part: Any) -> bool:
    if part.dtype.kind == "f" or isinstance(part, spaces.MultiBinary):
        return bool(part.dtype != np.float64)
    if isinstance(part, spaces.Box):
        ends = part.low, part.high
    else:
        ends = part.start, part.start + (part.n if isinstance(part, spaces.Discrete) else part.nvec)
    return bool(np.abs(np.array(ends, float)).max() <= 2**24)


def layout_of(space: Space) -> str:
    """In words, which columns of the row each part takes."""
    spans = ((name, own.start, own.stop - 1) for name, _, own in _columns(space))
    return ", ".join(
        f"{name}: {first}-{last}" if last > first else f"{name}: {first}"
        for name, first, last in spans
    )


def unflatten(space: Space, row: Array) -> Any:
    """The action in the space's own structure and dtypes."""
    values = (row[own].reshape(part.shape).astype(part.dtype) for _, part, own in _columns(space))
    pairs = zip(values, leaves(space), strict=True)
    return nested(space, (v[()] if isinstance(p, spaces.Discrete) else v for v, (_, p) in pairs))


def _columns(space: Space) -> Iterator[tuple[str, Any, slice]]:
    start = 0
    for path, part in leaves(space):
        stop = start + math.prod(part.shape or ())
        yield ".".join(map(str, path)), part, slice(start, stop)
        start = stop
