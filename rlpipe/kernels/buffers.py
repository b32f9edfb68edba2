"""The memory of a network, allocated once."""

import mmap
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rlpipe.core.protocols import Array, Weights
from rlpipe.kernels.lanes import BLOCK, LANES
from rlpipe.networks.spec import ACTIVATIONS, NetworkSpec, OptimizerSpec

FEW = 8  # with no more columns than this, a product is quicker as dot products of rows
SLICE = 1024  # a gradient's squares are summed in slices of this size, however many threads do it
GAIN_ROW, SHIFT_ROW = -3, -2  # in the matrix of a normalised layer. The bias is always the last
# The columns of `Network.layers`. START, ROWS and COLUMNS place a layer's matrix in `weights`.
INPUTS, OUTPUTS, START, ROWS, COLUMNS, IS_NOISY, IS_NORMALIZED = range(7)


class Network(NamedTuple):
    layers: Array  # a row of whole numbers for each, with the columns named above
    weights: Array  # all matrices, flat. That of a noisy layer is followed by one of its sigmas
    values: Array  # [layer, sample, unit]: the input, then each layer's output
    samples: int
    last_transposed: Array  # room for the last layer's matrix, if it has few outputs
    frozen: Array  # the indices of the weights in the spec's `zero_blocks`
    activation: int  # its index in ACTIVATIONS
    mask_size: int  # this many columns of an action mask follow each sample's inputs
    standardized: Array  # [layer, sample, unit]: what normalised layers keep for the backward pass


class Adam(NamedTuple):
    step_sizes: Array  # two: for the earlier layers, and for the last
    last_layer: int  # where its weights start in the flat buffer
    gradient_limit: float
    clip_by_value: bool
    updates: Array  # one number, in an array so that kernels can count
    gradient: Array
    first_moment: Array
    second_moment: Array
    squares: Array  # room for the sum of each slice


class Trained(NamedTuple):
    """A network with what it takes to train it. The target shares its `values`."""

    online: Network
    target: Network
    adam: Adam
    deltas: Array  # the loss's gradient for each of `values`
    transposed: Array  # room for each layer's matrix
    norm_deltas: Array  # the loss's gradient for each normalised layer's output, before activation


def network(spec: NetworkSpec, weights: Weights, samples: int) -> Network:
    """A network that holds a copy of `weights`, with room for a batch of `samples`."""
    layers: list[tuple[int, ...]] = []
    size = 0
    for inputs, outputs in pairwise((spec.inputs, *spec.hidden, spec.outputs)):
        # Kernels check no index, and a policy file can come from anywhere.
        names = spec.weight_names(len(layers))
        if any(weights[name].shape != (outputs, inputs) for name in names[::2]):
            raise ValueError("These weights do not fit their network's layers.")
        is_noisy, is_normalized = len(names) > 2, bool(spec.norm_names(len(layers)))
        rows = _round_up(inputs, LANES) + 1 + 2 * is_normalized
        columns = _round_up(outputs, LANES) if outputs < 128 else padded_width(outputs)
        layers.append((inputs, outputs, size, rows, columns, is_noisy, is_normalized))
        size += rows * columns * (1 + is_noisy)
    table, flat = np.array(layers, np.int64), zeros(size)
    for name, view in views(table, flat).items():
        view[...] = weights[name]
    last = views(table, np.arange(size))[spec.last_layer[0]]
    frozen = np.sort(last[spec.last_layer_mask(last.shape) == 0])
    room, activation = zeros(FEW, padded_width(inputs)), ACTIVATIONS.index(spec.activation)
    empty = Network(table, flat, flat[:0], 0, room, frozen, activation, spec.mask_size, flat[:0])
    return resized(empty, samples)


def resized(network: Network, samples: int) -> Network:
    """The same weights, not a copy, with room for a batch of `samples`."""
    width = padded_width(int(network.layers[:, [INPUTS, OUTPUTS]].max()))
    values = zeros(len(network.layers) + 1, _round_up(samples, BLOCK), width)
    standardized = zeros(
        int(network.layers[:, IS_NORMALIZED].sum()), values.shape[1], width + 2 * LANES
    )
    return network._replace(values=values, samples=samples, standardized=standardized)


def without_first_units(layers: Array, count: int) -> Array:
    """The layers that read the same weights, but skip that many units of the last hidden layer."""
    fewer = layers.copy()
    skipped = count if count % LANES == 0 else 0  # or the padding would not be zeros
    fewer[-2, [OUTPUTS, START]] += -skipped, skipped
    fewer[-1, [INPUTS, START, ROWS]] += -skipped, skipped * layers[-1, COLUMNS], -skipped
    return fewer


def trained(
    spec: NetworkSpec, weights: Weights, samples: int, optimizer: OptimizerSpec, shared: bool
) -> Trained:
    """A network ready to train. If `shared`, forked processes see and change the same weights."""
    online = network(spec, weights, samples)
    online, target = (online._replace(weights=_copy(online.weights, shared)) for _ in range(2))
    most_outputs = _round_up(int(online.layers[:, OUTPUTS].max()), LANES)
    transposed = zeros(len(online.layers), most_outputs, online.values.shape[2])
    adam_state = adam(len(online.weights), optimizer, int(online.layers[-1, START]))
    deltas, norm_deltas = zeros(*online.values.shape), zeros(*online.standardized.shape)
    return Trained(online, target, adam_state, deltas, transposed, norm_deltas)


def adam(size: int, optimizer: OptimizerSpec, last_layer: int = 0) -> Adam:
    """The optimiser for `size` weights, which is a multiple of `LANES`."""
    return Adam(
        np.full(2, optimizer.step_size, np.float64),
        last_layer,
        float(optimizer.gradient_limit),
        optimizer.gradient_clip == "value",
        np.zeros(1, np.int64),
        gradient=zeros(size),
        first_moment=zeros(size),
        second_moment=zeros(size),
        squares=zeros(-(-size // SLICE)),
    )


def views(layers: Array, flat: Array) -> Weights:
    """The parts of a flat buffer, named and shaped as torch has them."""
    named = {}
    for index, layer in enumerate(layers.tolist()):
        inputs, outputs, start, rows, columns, is_noisy, is_normalized = layer
        matrices = flat[start : start + rows * columns * (1 + is_noisy)].reshape(-1, rows, columns)
        for matrix, suffix in zip(matrices, ("", "_sigma"), strict=False):
            named[f"{index}.weight{suffix}"] = matrix[:inputs, :outputs].T
            named[f"{index}.bias{suffix}"] = matrix[-1, :outputs]
        if is_normalized:
            named[f"{index}.gain"] = matrices[0, GAIN_ROW, :outputs]
            named[f"{index}.shift"] = matrices[0, SHIFT_ROW, :outputs]
    return named


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def padded_width(width: int) -> int:
    """Rounds up to an odd number of cache lines. Rows a power of two apart evict one another."""
    return _round_up(width, LANES) | LANES


def _copy(weights: Array, shared: bool) -> Array:
    copy = zeros(len(weights))
    if shared:
        copy = np.frombuffer(mmap.mmap(-1, weights.nbytes), np.float32)
    copy[:] = weights
    return copy


def zeros(*shape: int) -> Array:
    """Float32 zeros aligned to a cache line, so that vectorised sums agree in every process."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    skip = -(memory.ctypes.data // memory.itemsize) % LANES
    return memory[skip : skip + size].reshape(shape)


_TINY = NetworkSpec(1, (), 1)
# It shows the compiler the types of the fields.
EXAMPLE = trained(
    _TINY, _TINY.initial_weights(np.random.default_rng(0)), 1, OptimizerSpec(0, 0, "norm"), False
)
