"""Which columns of a flat observation each part of its space takes."""

from collections.abc import Iterator

from gymnasium import spaces

from rlpipe.envs.spaces import Space, leaves


def parts_of(space: Space) -> Iterator[tuple[Space, slice]]:
    """Every part that is no Tuple or Dict, with its columns."""
    start = 0
    for _, part in leaves(space):
        stop = start + spaces.flatdim(part)
        yield part, slice(start, stop)
        start = stop
