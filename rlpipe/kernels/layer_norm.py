"""Layer normalisation (Ba et al. 2016), between a hidden layer's sums and its activation.

A layer's gains and shifts are two more rows of its matrix, just above the bias.
"""

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels import lanes
from rlpipe.kernels.buffers import GAIN_ROW, SHIFT_ROW
from rlpipe.kernels.compiler import inlined
from rlpipe.kernels.lanes import LANES, load, store
from rlpipe.kernels.product import Span
from rlpipe.networks.spec import NORM_EPSILON

_ZERO, _ONE, _EPSILON = (np.float32(value) for value in (0, 1, NORM_EPSILON))


@inlined
def forward(sums: Array, standard: Array, own: Array, rows: Span, units: int, relu: bool) -> None:
    """Normalises those rows of `sums` in place, by the matrix `own`, and perhaps applies ReLU.

    `standard` keeps them as they are before gain and shift, with 1 / deviation in its last column.
    """
    share, gains, shifts = _ONE / np.float32(units), len(own) + GAIN_ROW, len(own) + SHIFT_ROW
    for i in range(rows[0], rows[1]):
        total = squares = lanes.zeros()
        for j in range(0, units, LANES):
            total = total + load(sums, i, j)
        mean = lanes.total(total) * share
        for j in range(0, units, LANES):
            store(load(sums, i, j) - mean, standard, i, j)
        _clear_padding(standard, i, units)
        for j in range(0, units, LANES):
            squares = squares + load(standard, i, j) * load(standard, i, j)
        scale = standard[i, -1] = _ONE / np.sqrt(lanes.total(squares) * share + _EPSILON)
        for j in range(0, units, LANES):
            x = load(standard, i, j) * scale
            y = x * load(own, gains, j) + load(own, shifts, j)
            store(x, standard, i, j)
            store(lanes.if_below(y, _ZERO, _ZERO, y) if relu else y, sums, i, j)


@inlined
def backward(
    deltas: Array, kept: Array, standard: Array, own: Array, rows: Span, units: int
) -> None:
    """Takes those rows of `deltas` back to the layer's sums, in place. `kept` gets the old ones."""
    share, gains = _ONE / np.float32(units), len(own) + GAIN_ROW
    for i in range(rows[0], rows[1]):
        total = along = lanes.zeros()
        for j in range(0, units, LANES):
            store(load(deltas, i, j), kept, i, j)
            slope = load(deltas, i, j) * load(own, gains, j)
            total, along = total + slope, along + slope * load(standard, i, j)
        mean, mean_along = lanes.total(total) * share, lanes.total(along) * share
        for j in range(0, units, LANES):
            slope = load(deltas, i, j) * load(own, gains, j) - mean
            store((slope - load(standard, i, j) * mean_along) * standard[i, -1], deltas, i, j)
        _clear_padding(deltas, i, units)


@inlined
def weight_gradient(
    out: Array, kept: Array, standard: Array, samples: int, columns: Span, adding: bool
) -> None:
    """Fills those columns of the gains' and the shifts' rows in `out`, or adds to them."""
    gains, shifts = len(out) + GAIN_ROW, len(out) + SHIFT_ROW
    for j in range(columns[0], columns[1], LANES):
        of_gain = load(out, gains, j) if adding else lanes.zeros()
        of_shift = load(out, shifts, j) if adding else lanes.zeros()
        for i in range(samples):
            of_gain = of_gain + load(kept, i, j) * load(standard, i, j)
            of_shift = of_shift + load(kept, i, j)
        store(of_gain, out, gains, j)
        store(of_shift, out, shifts, j)


@inlined
def _clear_padding(values: Array, row: int, units: int) -> None:
    for j in range(units, units + -units % LANES):
        values[row, j] = 0
