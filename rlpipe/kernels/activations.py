"""The activation functions, and their slopes. A kernel names one by its index in `ACTIVATIONS`.

Each maps 0 to 0, so a buffer's padding stays zero, and each keeps a NaN. ReLU is not here, since
the matrix product applies it while the sums are still in registers.
"""

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels.compiler import inlined
from rlpipe.kernels.product import Span
from rlpipe.networks.spec import ACTIVATIONS

RELU, TANH = ACTIVATIONS.index("relu"), ACTIVATIONS.index("tanh")
_ZERO, _HALF, _ONE, _TWO = (np.float32(value) for value in (0, 0.5, 1, 2))
_SATURATED = np.float32(9)  # beyond this, tanh rounds to 1 in float32


@inlined
def _tanh(x: np.float32) -> np.float32:
    """tanh without a library call, so that a loop over it is vectorised.

    p / q is Lambert's continued fraction for tanh(x / 2). Doubling the angle shrinks its error.
    """
    half = _HALF * (_SATURATED if x > _SATURATED else -_SATURATED if x < -_SATURATED else x)
    s = half * half
    p = half * (np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s)))
    q = np.float32(135135) + s * (np.float32(62370) + s * (np.float32(3150) + s * np.float32(28)))
    return _TWO * p * q / (p * p + q * q)


@inlined
def activate(values: Array, rows: Span, columns: int, activation: int) -> None:
    """Applies the activation to those rows of `values`, in place."""
    for i in range(rows[0], rows[1]):
        if activation == TANH:
            for j in range(columns):
                values[i, j] = _tanh(values[i, j])
        else:
            for j in range(columns):
                t = _tanh(_HALF * min(values[i, j], _ZERO))
                values[i, j] = max(values[i, j], _ZERO) + _TWO * t / (_ONE - t)  # exp(x) - 1


@inlined
def scale_by_slope(deltas: Array, values: Array, rows: Span, columns: int, activation: int) -> None:
    """Takes those rows of `deltas` back through the activation that gave `values`, in place."""
    for i in range(rows[0], rows[1]):
        for j in range(columns):
            y = values[i, j]
            deltas[i, j] *= _ONE - y * y if activation == TANH else _ONE + min(y, _ZERO)
