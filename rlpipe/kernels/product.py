"""The one matrix product that the forward and backward passes are made of.

Buffers are padded with zeros to whole tiles, so no loop has a remainder.
"""

from typing import Any

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels import lanes
from rlpipe.kernels.compiler import inlined, subroutine
from rlpipe.kernels.lanes import BLOCK, LANES, add_scaled, load, store

Shape = tuple[int, int, int]  # rows, depth, columns
_WORD = 64  # the bits in a mask, and the side of a block of `b` that fits the L1 cache


@subroutine
def multiply(
    out: Array,
    a: Array,
    b: Array,
    shape: Shape,
    masks: Array,
    sparse: bool,
    add_bias: bool,
) -> None:
    """Sets `out` to `a @ b`, plus the last row of `b` if `add_bias`.

    `sparse` says that `a` has many zeros, which are then skipped, with `masks` as scratch space.
    """
    rows, depth, columns = shape
    sparse_columns = columns // _WORD * _WORD if sparse else 0
    for start in range(0, depth if sparse_columns else 0, _WORD):
        stop = min(start + _WORD, depth)
        _mark_nonzeros(masks, a, rows, start, stop)
        real = -1 if stop - start == _WORD else (1 << (stop - start)) - 1  # padding can hold NaN
        add_now = add_bias and stop == depth
        for column in range(0, sparse_columns, _WORD):
            for row in range(rows):
                _sparse_tile(out, a, b, row, column, start, masks[row] & real, add_now)
    for column in range(sparse_columns, columns, LANES):
        for row in range(0, rows, BLOCK):
            _dense_tile(out, a, b, row, column, depth, add_bias)


@inlined
def _dense_tile(
    out: Array, a: Array, b: Array, row: int, column: int, depth: int, add_bias: bool
) -> None:
    """Computes four rows of sixteen columns, which stay in registers throughout."""
    c0 = c1 = c2 = c3 = lanes.zeros()
    for k in range(depth):
        shared = load(b, k, column)
        c0 = add_scaled(c0, a[row, k], shared)
        c1 = add_scaled(c1, a[row + 1, k], shared)
        c2 = add_scaled(c2, a[row + 2, k], shared)
        c3 = add_scaled(c3, a[row + 3, k], shared)
    _finish(out, row, column, c0, b, add_bias)
    _finish(out, row + 1, column, c1, b, add_bias)
    _finish(out, row + 2, column, c2, b, add_bias)
    _finish(out, row + 3, column, c3, b, add_bias)


@inlined
def _sparse_tile(
    out: Array,
    a: Array,
    b: Array,
    row: int,
    column: int,
    start: int,
    mask: int,
    add_bias: bool,
) -> None:
    """Computes 64 columns of one row: adds the terms that `mask` marks to those before `start`."""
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
    _finish(out, row, j0, c0, b, add_bias)
    _finish(out, row, j1, c1, b, add_bias)
    _finish(out, row, j2, c2, b, add_bias)
    _finish(out, row, j3, c3, b, add_bias)


@inlined
def _finish(out: Array, row: int, column: int, total: Any, b: Array, add_bias: bool) -> None:
    if add_bias:
        total = add_scaled(total, np.float32(1), load(b, len(b) - 1, column))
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
