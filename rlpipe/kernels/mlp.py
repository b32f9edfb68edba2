"""The forward and backward passes of dense layers, which every fused algorithm is made of."""

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels import lanes
from rlpipe.kernels.activations import RELU, activate, scale_by_slope
from rlpipe.kernels.adam import adam_step
from rlpipe.kernels.buffers import Network, Trained
from rlpipe.kernels.compiler import subroutine
from rlpipe.kernels.lanes import BLOCK, LANES
from rlpipe.kernels.product import multiply
from rlpipe.networks.spec import FORBIDDEN


@subroutine
def _matrix(flat: Array, layer: Array) -> Array:
    """A layer's part of a flat buffer, as [input, output]. Its last row is the bias."""
    start, rows, columns = layer[2], layer[3], layer[4]
    return flat[start : start + rows * columns].reshape(rows, columns)


@subroutine
def feed(network: Network, samples: Array, column: int) -> None:
    """Copies `samples` into the network's input, from `column` on, without their action masks."""
    inputs, width = network.values[0], samples.shape[1] - network.mask_size
    if len(samples) != network.samples or column + width > network.layers[0, 0]:
        raise ValueError("The samples do not fit the network.")
    for i in range(len(samples)):
        for j in range(width):
            inputs[i, column + j] = samples[i, j]


@subroutine
def _has_sparse_inputs(network: Network, n: int) -> bool:
    """Whether layer n's inputs have enough zeros to skip them: after ReLU, or if one-hot."""
    if n > 0:
        return network.activation == RELU
    nonzeros = 0
    for j in range(network.layers[0, 0]):
        nonzeros += network.values[0, 0, j] != 0
    return bool(network.layers[0, 0] >= 64 and 4 * nonzeros < network.layers[0, 0])


@subroutine
def forward(network: Network) -> Array:
    """The outputs for what was fed, as [sample, output] with padding. The next call reuses them."""
    layers, weights, values, samples, scratch, activation, _ = network
    for n in range(len(layers)):
        shape, is_sparse = (samples, layers[n, 0], layers[n, 1]), _has_sparse_inputs(network, n)
        multiply(
            values[n + 1], values[n], _matrix(weights, layers[n]), shape, scratch, is_sparse, True
        )
        if n + 1 < len(layers):
            activate(values[n + 1], samples, layers[n, 1], activation)
    outputs: Array = values[-1]
    return outputs


@subroutine
def predict(network: Network, samples: Array) -> Array:
    """Feeds `samples`, and returns the outputs as `forward` does."""
    feed(network, samples, 0)
    return forward(network)


@subroutine
def forbid(network: Network, scores: Array, samples: Array) -> None:
    """Sets the score of each action that its sample's mask rules out to `FORBIDDEN`."""
    start = samples.shape[1] - network.mask_size
    for i in range(len(samples)):
        for j in range(network.mask_size):
            scores[i, j] = scores[i, j] if samples[i, start + j] else FORBIDDEN


@subroutine
def _back_through(net: Trained, n: int) -> None:
    """Turns the gradient for layer n's outputs into that for its inputs."""
    layers, weights, values, samples, scratch, activation, _ = net.online
    own, inputs, outputs = _matrix(weights, layers[n]), layers[n, 0], layers[n, 1]
    for row in range(0, inputs, BLOCK):
        for column in range(0, outputs, BLOCK):
            lanes.transpose_block(net.transposed, column, row, own, row, column)
    dx, dy, shape = net.deltas[n], net.deltas[n + 1], (samples, outputs, inputs)
    multiply(
        dx, dy, net.transposed, shape, scratch, n + 1 < len(layers) and activation == RELU, False
    )
    if n > 0:
        scale_by_slope(dx, values[n], samples, inputs, activation)


@subroutine
def _weight_gradient(net: Trained, n: int) -> None:
    layers, _, values, samples, scratch, _, _ = net.online
    gradient, dy = _matrix(net.adam.gradient, layers[n]), net.deltas[n + 1]
    shape = (layers[n, 0], samples, layers[n, 1])
    multiply(gradient, values[n].T, dy, shape, scratch, _has_sparse_inputs(net.online, n), False)
    for column in range(0, layers[n, 1], LANES):
        bias = lanes.zeros()
        for row in range(samples):
            bias = lanes.add_scaled(bias, np.float32(1), lanes.load(dy, row, column))
        lanes.store(gradient, len(gradient) - 1, column, bias)


@subroutine
def input_gradient(net: Trained) -> Array:
    """Takes `net.deltas[-1]`, the gradient for the outputs, back to the inputs."""
    for n in range(len(net.online.layers) - 1, -1, -1):
        _back_through(net, n)
    gradient: Array = net.deltas[0]
    return gradient


@subroutine
def minimize(net: Trained) -> float:
    """Takes `net.deltas[-1]`, the gradient for the outputs, back to the weights, and steps them.

    Returns the norm of the weights' gradient before clipping.
    """
    for n in range(len(net.online.layers) - 1, -1, -1):
        _weight_gradient(net, n)
        if n > 0:
            _back_through(net, n)
    for index in net.frozen:
        net.adam.gradient[index] = 0
    return adam_step(net.online.weights, net.adam)
