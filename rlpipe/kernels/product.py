"""The matrix products that the forward and backward passes are made of.

Buffers are padded with zeros to whole tiles, so no loop has a remainder. Each element is one sum,
made in order. So its bits do not depend on the tile, on the other rows, or on skipping zeros.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from rlpipe.core.protocols import Array
from rlpipe.kernels import lanes
from rlpipe.kernels.compiler import HAS_AVX512, inlined, instruction, subroutine
from rlpipe.kernels.lanes import BLOCK, LANES, load, load_like, store

Span = tuple[int, int]  # a start and a stop

FROM_ZERO, FROM_BIAS, FROM_OUT = range(3)  # what a sum starts from. The bias is `b`'s last row
KEEP, RECTIFY, GATE = range(3)  # what is done to it then: nothing, ReLU, or ReLU's slope at `gate`

_DEPTH = 64  # the terms added at a time: the bits in a mask. That much of `b` fits the L1 cache
_ROWS = 128  # the rows done at a time. Their sums fit the L2 cache
# The columns of a tile. It takes 8 sums or more in registers to keep the arithmetic units busy.
_DENSE, _SPARSE, _WIDE_SPARSE = (64, 64, 128) if HAS_AVX512 else (LANES, 64, 64)
_dense, _sparse, _wide_sparse = map(lanes.zeros_of, (_DENSE, _SPARSE, _WIDE_SPARSE))
# Zeros are skipped if at most this share of the terms is left, for each of the two widths.
_MOST_LEFT, _MOST_LEFT_IF_WIDE = (0.3, 0.65) if HAS_AVX512 else (0.75, 0.75)
_ZERO = np.float32(0)


class Sums(NamedTuple):
    """Where the sums of a product go, and how they begin and end."""

    out: Array
    start: int
    finish: int
    gate: Array  # of the shape of `out`


@subroutine
def multiply(
    sums: Sums, a: Array, b: Array, rows: Span, depth: int, columns: Span, sparse: bool
) -> None:
    """Computes those rows and columns of `a @ b`. If `sparse`, it looks for zeros in `a` to skip.

    `a` may be a transposed view.
    """
    masks = _room_for_masks()
    for first in range(rows[0], rows[1], _ROWS):
        some = first, min(first + _ROWS, rows[1])
        for k in range(0, depth, _DEPTH):
            terms = k, min(k + _DEPTH, depth)
            start, finish = FROM_OUT if k else sums.start, KEEP if terms[1] < depth else sums.finish
            now = Sums(sums.out, start, finish, sums.gate)
            can_skip = sparse and columns[1] - columns[0] >= _SPARSE
            left = _mark_nonzeros(masks, a, some, terms) if can_skip else 1.0
            column = columns[0]
            while column < columns[1]:
                width = columns[1] - column
                if width >= _WIDE_SPARSE and left <= _MOST_LEFT_IF_WIDE:
                    _sparse_tiles(_wide_sparse(), now, a, b, some, k, column, masks)
                    column += _WIDE_SPARSE
                elif width >= _SPARSE and left <= _MOST_LEFT:
                    _sparse_tiles(_sparse(), now, a, b, some, k, column, masks)
                    column += _SPARSE
                elif width > _DENSE - LANES:
                    _dense_tiles(_dense(), now, a, b, some, terms, column)
                    column += _DENSE
                else:
                    _dense_tiles(lanes.zeros(), now, a, b, some, terms, column)
                    column += LANES


@subroutine
def dot_rows(out: Array, a: Array, b: Array, rows: Span, depth: int, columns: int) -> None:
    """Sets those rows of `out` to `a @ b.T`. For a few columns, which would leave lanes empty."""
    for row in range(rows[0], rows[1], BLOCK):
        for column in range(columns):
            c0 = c1 = c2 = c3 = lanes.zeros()
            for k in range(0, depth, LANES):
                shared = load(b, column, k)
                c0 = c0 + load(a, row, k) * shared
                c1 = c1 + load(a, row + 1, k) * shared
                c2 = c2 + load(a, row + 2, k) * shared
                c3 = c3 + load(a, row + 3, k) * shared
            out[row, column], out[row + 1, column] = lanes.total(c0), lanes.total(c1)
            out[row + 2, column], out[row + 3, column] = lanes.total(c2), lanes.total(c3)


@inlined
def _dense_tiles(
    zeros: Any, sums: Sums, a: Array, b: Array, rows: Span, terms: Span, column: int
) -> None:
    """Adds `terms` to as many columns as `zeros` has lanes. Four rows stay in registers."""
    for row in range(rows[0], rows[1], BLOCK):
        c0, c1 = _begin(zeros, sums, b, row, column), _begin(zeros, sums, b, row + 1, column)
        c2, c3 = _begin(zeros, sums, b, row + 2, column), _begin(zeros, sums, b, row + 3, column)
        for term in range(terms[0], terms[1]):
            k = np.uint64(term)  # unsigned, to spare a test for k < 0
            shared = load_like(zeros, b, k, column)
            c0 = c0 + a[row, k] * shared
            c1 = c1 + a[row + 1, k] * shared
            c2 = c2 + a[row + 2, k] * shared
            c3 = c3 + a[row + 3, k] * shared
        _end(c0, sums, row, column)
        _end(c1, sums, row + 1, column)
        _end(c2, sums, row + 2, column)
        _end(c3, sums, row + 3, column)


@inlined
def _sparse_tiles(
    zeros: Any, sums: Sums, a: Array, b: Array, rows: Span, first: int, column: int, masks: Any
) -> None:
    """As `_dense_tiles`, a row at a time, with the terms from `first` on that its mask marks."""
    for row in range(rows[0], rows[1]):
        total, mask = _begin(zeros, sums, b, row, column), masks[row - rows[0]]
        while mask:
            k = np.uint64(first + lanes.lowest_bit(mask))
            mask &= mask - 1
            total = total + a[row, k] * load_like(zeros, b, k, column)
        _end(total, sums, row, column)


@inlined
def _begin(zeros: Any, sums: Sums, b: Array, row: int, column: int) -> Any:
    if sums.start == FROM_OUT:
        return load_like(zeros, sums.out, row, column)
    return load_like(zeros, b, len(b) - 1, column) if sums.start == FROM_BIAS else zeros


@inlined
def _end(total: Any, sums: Sums, row: int, column: int) -> None:
    if sums.finish == RECTIFY:
        total = lanes.if_below(total, _ZERO, _ZERO, total)
    elif sums.finish == GATE:
        total = lanes.if_below(_ZERO, load_like(total, sums.gate, row, column), total, _ZERO)
    store(total, sums.out, row, column)


@inlined
def _mark_nonzeros(masks: Any, a: Array, rows: Span, terms: Span) -> float:
    """Gives each row a mask of its terms that are not zero, and returns their share of all."""
    (first, end), (start, stop), count = rows, terms, 0
    if a.strides[1] == a.itemsize:
        real = -1 if stop - start == _DEPTH else (1 << (stop - start)) - 1  # padding can hold NaN
        for row in range(first, end):
            mask = 0
            for k in range(start, stop, LANES):
                mask |= lanes.nonzero_bits(load(a, row, k)) << (k - start)
            masks[row - first] = mask & real
    else:
        for row in range(first, end, LANES):
            for i in range(LANES):
                masks[row - first + i] = 0
            for k in range(start, stop):
                lanes.mark_nonzeros(masks, row - first, load(a.T, k, row), 1 << (k - start))
    for i in range(end - first):
        count += lanes.count_bits(masks[i])
    return count / ((end - first) * (stop - start))


@instruction(types.CPointer(types.int64))
def _room_for_masks(builder: Any) -> Any:
    """On the stack, so that each thread has its own."""
    return cgutils.alloca_once(builder, cgutils.intp_t, _ROWS)
