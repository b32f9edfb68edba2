"""How weights change: clipping, Adam, and a target network's update."""

import math

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels.buffers import Adam
from rlpipe.kernels.compiler import Kernel, subroutine
from rlpipe.networks.spec import ADAM_BETAS, ADAM_EPSILON

_NEGLIGIBLE = np.float32(1e-30)  # dead units' moments would decay into slow denormal numbers


@subroutine
def _norm(gradient: Array) -> np.float32:
    squares = np.float32(0)
    for i in range(len(gradient)):
        squares += gradient[i] * gradient[i]
    norm: np.float32 = np.sqrt(squares)
    return norm


@subroutine
def _clipping(adam: Adam, norm: np.float32) -> tuple[np.float32, np.float32]:
    """How to clip the gradient: a factor for all of it, and a bound for each element."""
    limit = np.float32(adam.gradient_limit)
    if adam.clip_by_value:
        return np.float32(1), limit
    return limit / norm if norm > limit else np.float32(1), np.float32(math.inf)


@subroutine
def adam_step(weights: Array, adam: Adam) -> float:
    """Clips `adam.gradient` and applies it (Kingma and Ba 2015). Returns its unclipped norm."""
    norm = _norm(adam.gradient)
    factor, bound = _clipping(adam, norm)
    adam.updates[0] += 1
    beta1, beta2 = ADAM_BETAS
    root_correction = math.sqrt(1 - beta2 ** adam.updates[0])
    early = np.float32(adam.step_sizes[0] * root_correction / (1 - beta1 ** adam.updates[0]))
    late = np.float32(adam.step_sizes[1] * root_correction / (1 - beta1 ** adam.updates[0]))
    epsilon = np.float32(ADAM_EPSILON * root_correction)
    rate1, rate2, zero = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(0)
    gradient, first, second = adam.gradient, adam.first_moment, adam.second_moment
    for i in range(len(weights)):
        g = gradient[i] * factor
        g = bound if g > bound else -bound if g < -bound else g  # min and max would drop a NaN
        m = first[i] + rate1 * (g - first[i])
        v = second[i] + rate2 * (g * g - second[i])
        first[i] = zero if abs(m) < _NEGLIGIBLE else m
        second[i] = zero if v < _NEGLIGIBLE else v
        weights[i] -= (early if i < adam.last_layer else late) * m / (np.sqrt(v) + epsilon)
    return float(norm)


@Kernel
def move_toward(target: Array, online: Array, rho: float) -> None:
    """Moves `target` a share `rho` of the way to `online`."""
    share, rest = np.float32(rho), np.float32(1 - rho)
    for i in range(len(target)):
        target[i] = rest * target[i] + share * online[i]
