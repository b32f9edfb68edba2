"""How weights change: clipping, Adam, and a target network's update."""

import math
from typing import Any

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels import lanes, team
from rlpipe.kernels.buffers import EXAMPLE, SLICE, Adam
from rlpipe.kernels.compiler import Kernel, subroutine
from rlpipe.kernels.lanes import LANES, if_below, load, store
from rlpipe.networks.spec import ADAM_BETAS, ADAM_EPSILON

_NEGLIGIBLE = np.float32(1e-30)  # dead units' moments would decay into slow denormal numbers
_FLAT, _ZERO = EXAMPLE.online.weights, np.float32(0)
_WORK = 48  # a pass over one weight waits for memory as long as this many multiplications take


@subroutine
def adam_step(weights: Array, adam: Adam) -> float:
    """Clips `adam.gradient` and applies it (Kingma and Ba 2015). Returns its unclipped norm."""
    team.share(_sum_squares, (adam.gradient, adam.squares), _WORK * len(weights))
    norm, limit = np.sqrt(adam.squares.sum()), np.float32(adam.gradient_limit)
    factor, bound = limit / norm if norm > limit else np.float32(1), np.float32(math.inf)
    if adam.clip_by_value:
        factor, bound = np.float32(1), limit
    adam.updates[0] += 1
    team.share(_apply, (weights, adam, factor, bound), _WORK * len(weights))
    return float(norm)


@team.job(_FLAT, _FLAT)
def _sum_squares(gradient: Array, squares: Array, part: int, parts: int) -> None:
    start, stop = team.span(len(gradient), SLICE, part, parts)
    for first in range(start, stop, SLICE):
        total = lanes.zeros()
        for i in range(first, min(first + SLICE, stop), LANES):
            total = total + load(gradient, i) * load(gradient, i)
        squares[first // SLICE] = lanes.total(total)


@team.job(_FLAT, EXAMPLE.adam, _ZERO, _ZERO)
def _apply(weights: Array, adam: Adam, factor: Any, bound: Any, part: int, parts: int) -> None:
    """Steps by the gradient times `factor`, with each element kept within `bound`."""
    beta1, beta2 = ADAM_BETAS
    root_correction = math.sqrt(1 - beta2 ** adam.updates[0])
    early = np.float32(adam.step_sizes[0] * root_correction / (1 - beta1 ** adam.updates[0]))
    late = np.float32(adam.step_sizes[1] * root_correction / (1 - beta1 ** adam.updates[0]))
    epsilon = np.float32(ADAM_EPSILON * root_correction)
    rate1, rate2 = np.float32(1 - beta1), np.float32(1 - beta2)
    gradient, first, second = adam.gradient, adam.first_moment, adam.second_moment
    start, stop = team.span(len(weights), SLICE, part, parts)
    for i in range(start, stop, LANES):
        g = load(gradient, i) * factor
        g = if_below(bound, g, bound, if_below(g, -bound, -bound, g))  # this keeps a NaN
        m = load(first, i) + rate1 * (g - load(first, i))
        v = load(second, i) + rate2 * (g * g - load(second, i))
        store(if_below(lanes.absolute(m), _NEGLIGIBLE, _ZERO, m), first, i)
        store(if_below(v, _NEGLIGIBLE, _ZERO, v), second, i)
        step = (early if i < adam.last_layer else late) * m
        store(load(weights, i) - step / (lanes.root(v) + epsilon), weights, i)


@Kernel
def move_toward(target: Array, online: Array, rho: float) -> None:
    """Moves `target` a share `rho` of the way to `online`."""
    team.share(_move, (target, online, rho), _WORK * len(target))


@team.job(_FLAT, _FLAT, 0.0)
def _move(target: Array, online: Array, rho: float, part: int, parts: int) -> None:
    share, rest = np.float32(rho), np.float32(1 - rho)
    start, stop = team.span(len(target), SLICE, part, parts)
    for i in range(start, stop, LANES):
        store(rest * load(target, i) + share * load(online, i), target, i)
