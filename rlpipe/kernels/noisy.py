"""Noisy layers, with factorised Gaussian noise (Fortunato et al. 2018).

A pass first writes out the noisy weights, and then is a plain one through those.
"""

import math
from typing import NamedTuple

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels import buffers, mlp
from rlpipe.kernels.adam import adam_step
from rlpipe.kernels.buffers import (
    COLUMNS,
    GAIN_ROW,
    INPUTS,
    IS_NOISY,
    IS_NORMALIZED,
    OUTPUTS,
    ROWS,
    SHIFT_ROW,
    Network,
    Trained,
)
from rlpipe.kernels.compiler import inlined, subroutine
from rlpipe.kernels.lanes import LANES, load, store


class Noise(NamedTuple):
    # For each pass, standard normal numbers: each noisy layer's for its outputs, then its inputs.
    drawn: Array
    weights: Array  # room for the weights of the latest pass


def room_for(network: Network, passes: int) -> Noise:
    count = passes * sum(inputs + outputs for inputs, outputs, *_, on, _ in network.layers if on)
    drawn = buffers.zeros(count + LANES)[:count]  # whole lanes are read, also at its end
    return Noise(drawn.reshape(passes, -1), buffers.zeros(len(network.weights) if count else 0))


@subroutine
def perturbed(network: Network, noise: Noise, index: int) -> Network:
    """The network with the noise of that pass, which must be newly drawn. Without noise, itself."""
    factors, layers, first = noise.drawn[index], network.layers, 0
    if not len(factors):
        return network
    for i in range(len(factors)):
        factors[i] = math.copysign(np.sqrt(abs(factors[i])), factors[i])
    for n in range(len(layers)):
        inputs, outputs, is_noisy = layers[n, INPUTS], layers[n, OUTPUTS], layers[n, IS_NOISY]
        means, out = mlp.matrix(network.weights, layers, n), mlp.matrix(noise.weights, layers, n)
        sigmas = _sigmas(network.weights, layers, n) if is_noisy else means
        for i in range(inputs + 1):
            row = i if i < inputs else len(out) - 1
            for j in range(0, outputs, LANES):
                weight = load(means, row, j)
                if is_noisy:
                    scale = _row_factor(factors, first + outputs, i, inputs)
                    weight = weight + load(sigmas, row, j) * (scale * load(factors, first + j))
                store(weight, out, row, j)
        for j in range(outputs if layers[n, IS_NORMALIZED] else 0):  # these rows have no noise
            out[GAIN_ROW, j], out[SHIFT_ROW, j] = means[GAIN_ROW, j], means[SHIFT_ROW, j]
        first += is_noisy * (outputs + inputs)
    for index in network.frozen:
        noise.weights[index] = 0
    return mlp.with_weights(network, layers, noise.weights)


@subroutine
def minimize(net: Trained, latest: Network, noise: Noise) -> float:
    """As `mlp.minimize`, after a pass through `latest`, which has the last of the noise."""
    mlp.weight_gradient(mlp.with_online(net, latest), False)
    factors, layers, gradient, first = noise.drawn[-1], latest.layers, net.adam.gradient, 0
    for n in range(len(layers)):
        inputs, outputs, is_noisy = layers[n, INPUTS], layers[n, OUTPUTS], layers[n, IS_NOISY]
        if is_noisy:
            means, sigmas = mlp.matrix(gradient, layers, n), _sigmas(gradient, layers, n)
            for i in range(inputs + 1):
                row = i if i < inputs else len(means) - 1
                scale = _row_factor(factors, first + outputs, i, inputs)
                for j in range(0, outputs, LANES):
                    store(load(means, row, j) * (scale * load(factors, first + j)), sigmas, row, j)
            first += outputs + inputs
    return adam_step(net.online.weights, net.adam)


@inlined
def _row_factor(factors: Array, first: int, i: int, inputs: int) -> np.float32:
    """The noise of input i. After the last input comes the bias, which has none of its own."""
    factor: np.float32 = factors[first + i] if i < inputs else np.float32(1)
    return factor


@subroutine
def _sigmas(flat: Array, layers: Array, n: int) -> Array:
    """The matrix that follows layer n's own in a flat buffer."""
    return mlp.matrix(flat[layers[n, ROWS] * layers[n, COLUMNS] :], layers, n)
