"""Which columns of a flat observation each part of its space takes."""

from collections.abc import Iterator

from gymnasium import spaces

from rlpipe.envs.spaces import Space


def parts_of(space: Space, start: int = 0) -> Iterator[tuple[Space, slice]]:
    """Every part that is no Tuple or Dict, with its columns."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield space, slice(start, start + spaces.flatdim(space))
        return
    for part in space.values() if isinstance(space, spaces.Dict) else space:
        yield from parts_of(part, start)
        start += spaces.flatdim(part)
