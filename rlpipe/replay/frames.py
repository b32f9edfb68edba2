"""Stores observations with pictures so that each distinct frame is held once.

A frame is one channel of a picture. Frames are matched by their contents, so nothing is assumed
about how they are stacked, or about the order in which transitions arrive.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlpipe.core.protocols import Array
from rlpipe.envs.columns import parts_of
from rlpipe.envs.images import is_image, shorter_side
from rlpipe.envs.spaces import Space

_LEAST_PICTURE = 1024  # values. Smaller observations are quicker to copy than to look up
_LEAST_SIDE = 16  # of a picture that is not of bytes
_LEAST_FRAME = 256  # values, or the overhead would eat the saving
_FRAME_OVERHEAD = 200  # bytes: its object's header, and its entries in two dicts
_ROW_OVERHEAD = 64  # bytes, beside a pointer for each frame

Row = tuple[bytes, ...]  # the frames of an observation, and then those of the next one


class Block(NamedTuple):
    """Neighbouring columns of a flat observation, and how they are cut into frames."""

    columns: slice
    shape: tuple[int, ...]
    frames: list[tuple[int | slice, ...]]  # the index of each in an array of that shape


def blocks_of(space: Space) -> list[Block]:
    """A block for each picture, and for the columns around them. There is none without pictures."""
    blocks, done = [], 0
    for part, columns in parts_of(space):
        if _is_picture(part):
            blocks += [*_uncut(done, columns.start), _cut(columns, part.shape or ())]
            done = columns.stop
    return blocks + _uncut(done, spaces.flatdim(space)) if blocks else []


def _is_picture(part: Space) -> bool:
    if not isinstance(part, spaces.Box) or math.prod(part.shape) < _LEAST_PICTURE:
        return False
    return is_image(part) or shorter_side(part.shape) >= _LEAST_SIDE


def _uncut(start: int, stop: int) -> list[Block]:
    return [Block(slice(start, stop), (stop - start,), [()])] if stop > start else []


def _cut(columns: slice, shape: tuple[int, ...]) -> Block:
    """A frame spans the two longest axes. While it is small, the last of the others joins them."""
    across = sorted(sorted(range(len(shape)), key=shape.__getitem__)[:-2])
    while math.prod(shape) < _LEAST_FRAME * math.prod(shape[axis] for axis in across):
        across.pop()
    indices = [range(n) if axis in across else [slice(None)] for axis, n in enumerate(shape)]
    return Block(columns, shape, list(product(*indices)))


class Frames:
    """Both observations of each slot of a replay buffer. Equal frames are one `bytes` object."""

    def __init__(self, blocks: Sequence[Block], dtype: type) -> None:
        self._blocks, self._dtype = blocks, np.dtype(dtype)
        self._features = blocks[-1].columns.stop
        # Where each block's frames begin in a row, and how many one observation has.
        *self._starts, self._count = accumulate((len(own.frames) for own in blocks), initial=0)
        self._blank = self._split(np.zeros(self._features)) * 2  # what an empty slot gives
        self._rows: dict[int, Row] = {}  # by slot
        self._distinct: dict[bytes, bytes] = {}
        self._uses: Counter[bytes] = Counter()
        self._row_bytes = _ROW_OVERHEAD + 8 * len(self._blank)
        self.size = 0  # in bytes, of all that it holds

    @property
    def least_row_bytes(self) -> int:
        """What a transition takes if each block has one new frame, as a stack has."""
        firsts = [self._blank[start] for start in self._starts]
        return self._row_bytes + sum(len(frame) + _FRAME_OVERHEAD for frame in firsts)

    @property
    def most_row_bytes(self) -> int:
        """What a transition takes if none of its frames is seen again."""
        return self._row_bytes + sum(len(frame) + _FRAME_OVERHEAD for frame in self._blank)

    def put(self, slots: Iterable[int], observations: Any, next_observations: Any) -> None:
        for slot, before, after in zip(slots, observations, next_observations, strict=True):
            self._hold(slot, self._split(before) + self._split(after))

    def get(self, slots: Iterable[int]) -> tuple[Array, Array]:
        """The observations in these slots, and the next ones, as new arrays of float32."""
        rows = [self._rows.get(slot, self._blank) for slot in slots]
        return self._join(rows, 0), self._join(rows, self._count)

    def export(self, slots: Iterable[int]) -> dict[str, Array]:
        """These slots as arrays: their distinct frames end to end, and each row's indices."""
        rows = [self._rows[slot] for slot in slots]
        index = {frame: n for n, frame in enumerate(dict.fromkeys(chain.from_iterable(rows)))}
        return {
            "frames": np.frombuffer(b"".join(index), np.uint8),
            "frame_ends": np.cumsum([len(frame) for frame in index], dtype=np.int64),
            "frame_indices": np.array([[index[frame] for frame in row] for row in rows], np.int32),
        }

    def restore(self, slots: Iterable[int], stored: dict[str, Array]) -> None:
        """Takes what `export` gave, or whole observations, as earlier releases stored them."""
        if "frames" not in stored:
            self.put(slots, stored["observation"], stored["next_observation"])
            return
        spans = pairwise([0, *stored["frame_ends"].tolist()])
        frames = [stored["frames"][start:stop].tobytes() for start, stop in spans]
        for slot, indices in zip(slots, stored["frame_indices"].tolist(), strict=True):
            self._hold(slot, tuple(frames[index] for index in indices))

    def _hold(self, slot: int, frames: Row) -> None:
        """Puts a row in a slot, and lets go of the frames that only the slot's old row used."""
        old = self._rows.get(slot, ())
        row = self._rows[slot] = tuple(self._distinct.setdefault(own, own) for own in frames)
        self.size += 0 if old else self._row_bytes
        for frame in row:
            self._uses[frame] += 1
            if self._uses[frame] == 1:
                self.size += len(frame) + _FRAME_OVERHEAD
        for frame in old:
            self._uses[frame] -= 1
            if not self._uses[frame]:
                del self._uses[frame], self._distinct[frame]
                self.size -= len(frame) + _FRAME_OVERHEAD

    def _split(self, observation: Any) -> Row:
        values = np.asarray(observation).astype(self._dtype, copy=False)[None]
        return tuple(frame.tobytes() for frame in self._frames_in(values))

    def _join(self, rows: Sequence[Row], first: int) -> Array:
        """The observations whose frames begin at `first` in each row."""
        joined = np.empty((len(rows), self._features), np.float32)
        for place, frames in enumerate(self._frames_in(joined), first):
            content = b"".join([row[place] for row in rows])
            frames[...] = np.frombuffer(content, self._dtype).reshape(frames.shape)
        return joined

    def _frames_in(self, observations: Array) -> Iterator[Array]:
        """For each frame of an observation, a view of that frame in all these rows."""
        for columns, shape, frames in self._blocks:
            block = observations[:, columns].reshape(-1, *shape)  # splitting an axis copies nothing
            for index in frames:
                yield block[:, *index]
