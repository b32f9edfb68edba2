"""The forward and backward passes of dense layers, which every fused algorithm is made of.

Threads share a pass by samples, and a weights' gradient by its rows or columns. So no sum is ever
split, and any number of threads gives the same bits.
"""

import numpy as np

from rlpipe.core.protocols import Array
from rlpipe.kernels import lanes, layer_norm, team
from rlpipe.kernels.activations import RELU, activate, scale_by_slope
from rlpipe.kernels.adam import adam_step
from rlpipe.kernels.buffers import (
    COLUMNS,
    EXAMPLE,
    FEW,
    INPUTS,
    IS_NORMALIZED,
    OUTPUTS,
    ROWS,
    START,
    Network,
    Trained,
)
from rlpipe.kernels.compiler import inlined, subroutine
from rlpipe.kernels.lanes import BLOCK, LANES, load, store
from rlpipe.kernels.product import (
    FROM_BIAS,
    FROM_OUT,
    FROM_ZERO,
    GATE,
    KEEP,
    RECTIFY,
    Span,
    Sums,
    dot_rows,
    multiply,
)
from rlpipe.networks.spec import FORBIDDEN

_WIDE = 64  # threads get columns in multiples of this, which the widest dense tile has
_TRANSPOSING = 12  # turning a gradient around costs as much as this many samples' terms


@subroutine
def matrix(flat: Array, layers: Array, n: int) -> Array:
    """Layer n's part of a flat buffer, as [input, output]. Its last row is the bias."""
    start, rows, columns = layers[n, START], layers[n, ROWS], layers[n, COLUMNS]
    return flat[start : start + rows * columns].reshape(rows, columns)


@subroutine
def for_fewer(net: Trained, samples: int) -> Trained:
    """The same network and memory, for a batch of fewer samples."""
    layers, weights, values, _, room, frozen, activation, mask_size, standard = net.online
    online = Network(
        layers, weights, values, samples, room, frozen, activation, mask_size, standard
    )
    return with_online(net, online)


@inlined
def with_online(net: Trained, online: Network) -> Trained:
    return Trained(online, net.target, net.adam, net.deltas, net.transposed, net.norm_deltas)


@subroutine
def with_weights(network: Network, layers: Array, weights: Array) -> Network:
    """The same network and memory, with other weights."""
    _, _, values, samples, room, frozen, activation, mask_size, standard = network
    return Network(layers, weights, values, samples, room, frozen, activation, mask_size, standard)


@subroutine
def feed(network: Network, samples: Array, column: int) -> None:
    """Copies `samples` into the network's input, from `column` on, without their action masks."""
    inputs, width = network.values[0], samples.shape[1] - network.mask_size
    if len(samples) != network.samples or column + width > network.layers[0, INPUTS]:
        raise ValueError("The samples do not fit the network.")
    for i in range(len(samples)):
        for j in range(width):
            inputs[i, np.uint64(column + j)] = samples[i, j]


@subroutine
def forward(network: Network) -> Array:
    """The outputs for what was fed, as [sample, output] with padding. The next call reuses them."""
    layers, last = network.layers, len(network.layers) - 1
    if _has_few_outputs(layers, last):
        own = matrix(network.weights, layers, last)
        rows, columns = (0, layers[last, INPUTS]), (0, layers[last, OUTPUTS])
        _transpose(network.last_transposed, own, rows, columns)
    team.share(_forward, (network,), _work(network))
    outputs: Array = network.values[-1]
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


@inlined
def input_gradient(net: Trained) -> None:
    """Takes `net.deltas[-1]`, the gradient for the outputs, back to `net.deltas[0]`."""
    _take_deltas_back(net, 0)


@subroutine
def weight_gradient(net: Trained, adding: bool) -> None:
    """Takes `net.deltas[-1]` back to `net.adam.gradient`. If `adding`, it adds to what is there."""
    _take_deltas_back(net, 1)
    team.share(_weight_gradient, (net, adding), _work(net.online))
    for index in net.online.frozen:
        net.adam.gradient[index] = 0


@inlined
def minimize(net: Trained) -> float:
    """Takes `net.deltas[-1]`, the gradient for the outputs, back to the weights, and steps them.

    Returns the norm of the weights' gradient before clipping.
    """
    weight_gradient(net, False)
    return adam_step(net.online.weights, net.adam)


@inlined
def _work(network: Network) -> int:
    return network.samples * len(network.weights)


@inlined
def _has_few_outputs(layers: Array, n: int) -> bool:
    """Whether layer n is the last, and quicker to work with when transposed."""
    return bool(n + 1 == len(layers) and layers[n, OUTPUTS] <= FEW)


@inlined
def _is_normalized(layers: Array, n: int) -> bool:
    return bool(layers[n, IS_NORMALIZED])


@inlined
def _may_be_sparse(network: Network, n: int) -> bool:
    """Whether to look for zeros in layer n's inputs: after ReLU, or in case they are one-hot."""
    return bool(network.activation == RELU if n else network.layers[0, INPUTS] >= 64)


@subroutine
def _transpose(target: Array, source: Array, rows: Span, columns: Span) -> None:
    for row in range(rows[0], rows[1], LANES):
        for column in range(columns[0], columns[1], BLOCK):
            lanes.transpose_block(target, source, row, column)


@team.job(EXAMPLE.online)
def _forward(network: Network, part: int, parts: int) -> None:
    layers, values, activation = network.layers, network.values, network.activation
    rows = team.span(network.samples, BLOCK, part, parts)
    for n in range(len(layers)):
        x, y, own = values[n], values[n + 1], matrix(network.weights, layers, n)
        inputs, outputs, is_hidden = layers[n, INPUTS], layers[n, OUTPUTS], n + 1 < len(layers)
        if _has_few_outputs(layers, n):
            dot_rows(y, x, network.last_transposed, rows, inputs, outputs)
            for j in range(outputs):
                for i in range(rows[0], rows[1]):
                    y[i, j] += own[-1, j]
            continue
        has_relu, is_normalized = is_hidden and activation == RELU, _is_normalized(layers, n)
        sums = Sums(y, FROM_BIAS, RECTIFY if has_relu and not is_normalized else KEEP, y)
        multiply(sums, x, own, rows, inputs, (0, outputs), _may_be_sparse(network, n))
        if is_normalized:
            layer_norm.forward(y, network.standardized[n], own, rows, outputs, has_relu)
        if is_hidden and activation != RELU:
            activate(y, rows, outputs, activation)


@subroutine
def _take_deltas_back(net: Trained, lowest: int) -> None:
    """Fills `net.deltas` from the last down to index `lowest`."""
    team.share(_transpose_layers, (net, lowest), _work(net.online))
    team.share(_backward, (net, lowest), _work(net.online))


@team.job(EXAMPLE, 0)
def _transpose_layers(net: Trained, lowest: int, part: int, parts: int) -> None:
    layers = net.online.layers
    for n in range(lowest, len(layers)):
        rows, columns = team.span(layers[n, INPUTS], LANES, part, parts), (0, layers[n, OUTPUTS])
        _transpose(net.transposed[n], matrix(net.online.weights, layers, n), rows, columns)


@team.job(EXAMPLE, 0)
def _backward(net: Trained, lowest: int, part: int, parts: int) -> None:
    layers, values, activation = net.online.layers, net.online.values, net.online.activation
    rows = team.span(net.online.samples, BLOCK, part, parts)
    for n in range(len(layers) - 1, lowest - 1, -1):
        dx, dy = net.deltas[n], net.deltas[n + 1]
        inputs, outputs = layers[n, INPUTS], layers[n, OUTPUTS]
        if n == 0 and inputs <= FEW:
            dot_rows(dx, dy, matrix(net.online.weights, layers, n), rows, outputs, inputs)
            continue
        sums = Sums(dx, FROM_ZERO, GATE if n and activation == RELU else KEEP, values[n])
        is_sparse = n + 1 < len(layers) and activation == RELU and not _is_normalized(layers, n)
        multiply(sums, dy, net.transposed[n], rows, outputs, (0, inputs), is_sparse)
        if n and activation != RELU:
            scale_by_slope(dx, values[n], rows, inputs, activation)
        if n and _is_normalized(layers, n - 1):
            own, standard = (
                matrix(net.online.weights, layers, n - 1),
                net.online.standardized[n - 1],
            )
            layer_norm.backward(dx, net.norm_deltas[n - 1], standard, own, rows, inputs)


@team.job(EXAMPLE, False)
def _weight_gradient(net: Trained, adding: bool, part: int, parts: int) -> None:
    layers, samples = net.online.layers, net.online.samples
    for n in range(len(layers)):
        x, dy, out = net.online.values[n], net.deltas[n + 1], matrix(net.adam.gradient, layers, n)
        inputs, outputs = layers[n, INPUTS], layers[n, OUTPUTS]
        rows = team.span(inputs, LANES, part, parts)
        columns = team.span(outputs, _WIDE, part, parts)
        _sum_columns(out, dy, samples, columns, adding)
        if _is_normalized(layers, n):
            kept, standard = net.norm_deltas[n], net.online.standardized[n]
            layer_norm.weight_gradient(out, kept, standard, samples, columns, adding)
        start, is_sparse = FROM_OUT if adding else FROM_ZERO, _may_be_sparse(net.online, n)
        if _has_few_outputs(layers, n) or _has_sparser_deltas(net, n):
            turned = net.transposed[n]  # the backward pass is done with it
            if adding:
                _transpose(turned, out, rows, (0, outputs))
            sums, is_sparse = Sums(turned, start, KEEP, turned), n + 1 < len(layers)
            multiply(sums, dy.T, x, (0, outputs), samples, rows, is_sparse)
            _transpose(out, turned, (0, outputs), rows)
        else:
            rows, columns = ((0, inputs), columns) if inputs < _WIDE else (rows, (0, outputs))
            multiply(Sums(out, start, KEEP, out), x.T, dy, rows, samples, columns, is_sparse)


@inlined
def _has_sparser_deltas(net: Trained, n: int) -> bool:
    """Whether layer n's gradient is quicker when it skips the zeros of the deltas, not the inputs.

    Training often leaves most of the later units dead. A few samples show that.
    """
    layers, values = net.online.layers, net.online.values
    inputs, outputs, samples = layers[n, INPUTS], layers[n, OUTPUTS], net.online.samples
    has_zeros = net.online.activation == RELU and not _is_normalized(layers, n)
    if not has_zeros or n + 1 == len(layers) or inputs < _WIDE:
        return False
    saved = _share_not_zero(values[n], inputs) - _share_not_zero(values[n + 1], outputs)
    return bool(saved * samples > _TRANSPOSING)


@inlined
def _share_not_zero(values: Array, columns: int) -> float:
    count = 0
    for row in range(BLOCK):
        for column in range(0, columns, LANES):
            count += lanes.count_bits(lanes.nonzero_bits(load(values, row, column)))
    return count / (BLOCK * columns)


@inlined
def _sum_columns(out: Array, dy: Array, samples: int, columns: Span, adding: bool) -> None:
    """Gives the last row of `out`, the bias's gradient, the sums of those columns of `dy`."""
    for column in range(columns[0], columns[1], LANES):
        even = load(out, len(out) - 1, column) if adding else lanes.zeros()
        odd = load(dy, samples - 1, column) if samples % 2 else lanes.zeros()
        for row in range(0, samples - 1, 2):
            even, odd = even + load(dy, row, column), odd + load(dy, row + 1, column)
        store(even + odd, out, len(out) - 1, column)
