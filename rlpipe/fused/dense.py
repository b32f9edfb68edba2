"""A dense layer's three matrix products, each with its elementwise work folded in.

Rows are samples. A layer's matrix is [inputs, outputs], with the bias as its last row. Buffers are
padded with zeros to whole tiles, so no loop has a remainder.
"""

from typing import Any

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.fused import lanes
from rlpipe.fused.compiler import inlined, piece
from rlpipe.fused.lanes import BLOCK, LANES, add_scaled, load, store


@inlined
def _tile(start: Any, a: Array, b: Array, row: int, column: int, depth: int) -> tuple[Any, ...]:
    """`start` plus a tile of `a @ b`, summed in registers."""
    c0 = c1 = c2 = c3 = start
    for k in range(depth):
        shared = load(b, k, column)
        c0 = add_scaled(c0, a[row, k], shared)
        c1 = add_scaled(c1, a[row + 1, k], shared)
        c2 = add_scaled(c2, a[row + 2, k], shared)
        c3 = add_scaled(c3, a[row + 3, k], shared)
    return c0, c1, c2, c3


@piece
def forward(y: Array, x: Array, matrix: Array, inputs: int, outputs: int, rectify: bool) -> None:
    for column in range(0, outputs, LANES):
        bias = load(matrix, len(matrix) - 1, column)
        for row in range(0, len(x), BLOCK):
            tile = _tile(bias, x, matrix, row, column, inputs)
            for i in range(BLOCK):
                store(y, row + i, column, lanes.relu(tile[i]) if rectify else tile[i])


@piece
def weight_gradient(gradient: Array, x: Array, dy: Array, inputs: int, outputs: int) -> None:
    transposed = x.T
    for column in range(0, outputs, LANES):
        for row in range(0, inputs, BLOCK):
            tile = _tile(lanes.zeros(), transposed, dy, row, column, len(x))
            for i in range(BLOCK):
                store(gradient, row + i, column, tile[i])
        bias = lanes.zeros()
        for row in range(len(x)):
            bias = add_scaled(bias, np.float32(1), load(dy, row, column))
        store(gradient, len(gradient) - 1, column, bias)


@piece
def input_gradient(
    dx: Array,
    x: Array,
    dy: Array,
    matrix: Array,
    inputs: int,
    outputs: int,
    rectified: bool,
    scratch: Array,
) -> None:
    """With `rectified`, it also goes back through the ReLU that gave `x`."""
    for column in range(0, inputs, LANES):
        for row in range(column, min(column + LANES, inputs), BLOCK):
            for output in range(0, outputs, BLOCK):
                lanes.transpose_block(scratch, output, row - column, matrix, row, output)
        for row in range(0, len(x), BLOCK):
            tile = _tile(lanes.zeros(), dy, scratch, row, 0, outputs)
            for i in range(BLOCK):
                active = lanes.where_positive(load(x, row + i, column), tile[i])
                store(dx, row + i, column, active if rectified else tile[i])
