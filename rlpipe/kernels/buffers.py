"""The memory of a network, allocated once."""

import mmap
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rlpipe.core.protocols import Array, Weights
from rlpipe.kernels.lanes import BLOCK, LANES
from rlpipe.networks.spec import ACTIVATIONS, NetworkSpec, OptimizerSpec


class Network(NamedTuple):
    layers: Array  # for each: inputs, outputs, and its matrix's start, rows and columns
    weights: Array  # all matrices, flat
    values: Array  # [layer, sample, unit]: the input, then each layer's output
    samples: int
    scratch: Array  # for the matrix product
    activation: int  # its index in ACTIVATIONS
    mask_size: int  # this many columns of an action mask follow each sample's inputs


class Adam(NamedTuple):
    step_sizes: Array  # two: for the earlier layers, and for the last
    last_layer: int  # where its weights start in the flat buffer
    gradient_limit: float
    clip_by_value: bool
    updates: Array  # one number, in an array so that kernels can count
    gradient: Array
    first_moment: Array
    second_moment: Array


class Trained(NamedTuple):
    """A network with what it takes to train it. The target shares its `values`."""

    online: Network
    target: Network
    adam: Adam
    deltas: Array  # the loss's gradient for each of `values`
    transposed: Array  # room for one layer's matrix
    frozen: Array  # the indices of the weights in the spec's `zero_blocks`


def network(spec: NetworkSpec, weights: Weights, samples: int) -> Network:
    """A network that holds a copy of `weights`, with room for a batch of `samples`."""
    layers: list[tuple[int, ...]] = []
    size = 0
    for inputs, outputs in pairwise((spec.inputs, *spec.hidden, spec.outputs)):
        # Kernels check no index, and a policy file can come from anywhere.
        if weights[f"{len(layers)}.weight"].shape != (outputs, inputs):
            raise ValueError("These weights do not fit their network's layers.")
        rows = _round_up(inputs, BLOCK) + 1
        columns = _round_up(outputs, LANES) if outputs < 128 else _padded_width(outputs)
        layers.append((inputs, outputs, size, rows, columns))
        size += rows * columns
    table, flat = np.array(layers, np.int64), _zeros(size)
    for name, view in views(table, flat).items():
        view[...] = weights[name]
    activation = ACTIVATIONS.index(spec.activation)
    return resized(Network(table, flat, flat[:0], 0, flat[:0], activation, spec.mask_size), samples)


def resized(network: Network, samples: int) -> Network:
    """The same weights, not a copy, with room for a batch of `samples`."""
    width = _padded_width(int(network.layers[:, :2].max()))
    values = _zeros(len(network.layers) + 1, _round_up(samples, BLOCK), width)
    scratch = np.zeros(max(values.shape[1:]), np.int64)
    return network._replace(values=values, samples=samples, scratch=scratch)


def trained(
    spec: NetworkSpec, weights: Weights, samples: int, optimizer: OptimizerSpec, shared: bool
) -> Trained:
    """A network ready to train. If `shared`, forked processes see and change the same weights."""
    online = network(spec, weights, samples)
    online, target = (online._replace(weights=_copy(online.weights, shared)) for _ in range(2))
    most_outputs = _round_up(int(online.layers[:, 1].max()), BLOCK)
    transposed = _zeros(most_outputs, online.values.shape[2])
    adam_state = adam(len(online.weights), optimizer, int(online.layers[-1, 2]))
    last = views(online.layers, np.arange(len(online.weights)))[spec.last_layer[0]]
    frozen = last[spec.last_layer_mask(last.shape) == 0]
    return Trained(online, target, adam_state, _zeros(*online.values.shape), transposed, frozen)


def adam(size: int, optimizer: OptimizerSpec, last_layer: int = 0) -> Adam:
    return Adam(
        np.full(2, optimizer.step_size, np.float64),
        last_layer,
        float(optimizer.gradient_limit),
        optimizer.gradient_clip == "value",
        np.zeros(1, np.int64),
        *(_zeros(size) for _ in range(3)),
    )


def views(layers: Array, flat: Array) -> Weights:
    """The parts of a flat buffer, named and shaped as torch has them."""
    named = {}
    for index, (inputs, outputs, start, rows, columns) in enumerate(layers.tolist()):
        matrix = flat[start : start + rows * columns].reshape(rows, columns)
        named[f"{index}.weight"] = matrix[:inputs, :outputs].T
        named[f"{index}.bias"] = matrix[-1, :outputs]
    return named


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _padded_width(width: int) -> int:
    """Rounds up to an odd number of cache lines. Rows a power of two apart evict one another."""
    return _round_up(width, LANES) | LANES


def _copy(weights: Array, shared: bool) -> Array:
    copy = _zeros(len(weights))
    if shared:
        copy = np.frombuffer(mmap.mmap(-1, weights.nbytes), np.float32)
    copy[:] = weights
    return copy


def _zeros(*shape: int) -> Array:
    """Float32 zeros aligned to a cache line, so that vectorised sums agree in every process."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    skip = -(memory.ctypes.data // memory.itemsize) % LANES
    return memory[skip : skip + size].reshape(shape)
