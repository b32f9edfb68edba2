"""The one matrix product that the forward and backward passes are made of.

Buffers are padded with zeros to whole tiles, so no loop has a remainder.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.fused import lanes
from rlpipe.fused.compiler import inlined, piece
from rlpipe.fused.lanes import BLOCK, LANES, add_scaled, load, store

Shape = tuple[int, int, int]  # rows, depth, columns
_WORD = 64  # the bits in a mask, and the side of a block of `b` that fits the L1 cache


class Then(IntEnum):
    """What is done with each sum and the `other` matrix, while the sum is still in a register."""

    NOTHING = 0
    ADD_BIAS = 1  # the last row of `other`
    ADD_BIAS_AND_RECTIFY = 2
    ZERO_WHERE_INACTIVE = 3  # `other` holds what a ReLU gave


@piece
def multiply(
    out: Array,
    a: Array,
    b: Array,
    shape: Shape,
    then: Then,
    other: Array,
    masks: Array,
    sparse: bool,
) -> None:
    """`out = a @ b`. `sparse` says that a ReLU has left many zeros in `a`, which are skipped."""
    rows, depth, columns = shape
    sparse_columns = columns // _WORD * _WORD if sparse else 0
    for start in range(0, depth if sparse_columns else 0, _WORD):
        stop = min(start + _WORD, depth)
        _mark_nonzeros(masks, a, rows, start, stop)
        real = -1 if stop - start == _WORD else (1 << (stop - start)) - 1  # padding can hold NaN
        now = then if stop == depth else Then.NOTHING
        for column in range(0, sparse_columns, _WORD):
            for row in range(rows):
                _sparse_tile(out, a, b, row, column, start, masks[row] & real, now, other)
    for column in range(sparse_columns, columns, LANES):
        for row in range(0, rows, BLOCK):
            _dense_tile(out, a, b, row, column, depth, then, other)


@inlined
def _dense_tile(
    out: Array, a: Array, b: Array, row: int, column: int, depth: int, then: Then, other: Array
) -> None:
    """Four rows of sixteen columns."""
    c0 = c1 = c2 = c3 = lanes.zeros()
    for k in range(depth):
        shared = load(b, k, column)
        c0 = add_scaled(c0, a[row, k], shared)
        c1 = add_scaled(c1, a[row + 1, k], shared)
        c2 = add_scaled(c2, a[row + 2, k], shared)
        c3 = add_scaled(c3, a[row + 3, k], shared)
    _finish(out, row, column, c0, then, other)
    _finish(out, row + 1, column, c1, then, other)
    _finish(out, row + 2, column, c2, then, other)
    _finish(out, row + 3, column, c3, then, other)


@inlined
def _sparse_tile(
    out: Array,
    a: Array,
    b: Array,
    row: int,
    column: int,
    start: int,
    mask: int,
    then: Then,
    other: Array,
) -> None:
    """One row of 64 columns. It adds the terms that `mask` marks to those before `start`."""
    j0, j1, j2, j3 = column, column + LANES, column + 2 * LANES, column + 3 * LANES
    c0 = c1 = c2 = c3 = lanes.zeros()
    if start:
        c0, c1, c2, c3 = (
            load(out, row, j0),
            load(out, row, j1),
            load(out, row, j2),
            load(out, row, j3),
        )
    while mask:
        k = np.uint64(start + lanes.lowest_bit(mask))  # unsigned, to spare a test for k < 0
        mask &= mask - 1
        c0 = add_scaled(c0, a[row, k], load(b, k, j0))
        c1 = add_scaled(c1, a[row, k], load(b, k, j1))
        c2 = add_scaled(c2, a[row, k], load(b, k, j2))
        c3 = add_scaled(c3, a[row, k], load(b, k, j3))
    _finish(out, row, j0, c0, then, other)
    _finish(out, row, j1, c1, then, other)
    _finish(out, row, j2, c2, then, other)
    _finish(out, row, j3, c3, then, other)


@inlined
def _finish(out: Array, row: int, column: int, total: Any, then: Then, other: Array) -> None:
    if then == Then.ZERO_WHERE_INACTIVE:
        total = lanes.where_positive(load(other, row, column), total)
    elif then != Then.NOTHING:
        total = add_scaled(total, np.float32(1), load(other, len(other) - 1, column))
        if then == Then.ADD_BIAS_AND_RECTIFY:
            total = lanes.relu(total)
    store(out, row, column, total)


@inlined
def _mark_nonzeros(masks: Array, a: Array, rows: int, start: int, stop: int) -> None:
    """Sets bit k of `masks[row]` where `a[row, start + k]` is not zero, reading `a` in order."""
    for row in range(rows):
        masks[row] = 0
    if a.strides[1] == a.itemsize:
        for row in range(rows):
            for k in range(start, stop, LANES):
                masks[row] |= lanes.nonzero_bits(load(a, row, k)) << (k - start)
    else:  # a transposed view
        for k in range(start, stop, BLOCK):
            for row in range(rows):
                bits = 0
                for i in range(BLOCK):
                    bits |= int(a[row, np.uint64(k + i)] != 0) << i
                masks[row] |= bits << (k - start)
