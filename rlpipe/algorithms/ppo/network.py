"""PPO's policy network, and how an action is drawn from its output. Both backends use these."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.protocols import Array, Weights
from rlpipe.networks.spec import NetworkSpec

_ALL_INPUTS = 2**31


def policy_network(blueprint: Blueprint, rng: np.random.Generator) -> tuple[NetworkSpec, Weights]:
    """A network that starts with nearly even odds, or with a deviation of 1.

    It gives logits for each discrete choice. For a Box, it gives means and then log-deviations,
    which do not depend on the state: their weights stay 0, and only their bias is learned.
    """
    size = blueprint.actions
    spec = blueprint.network(blueprint.features, size)
    if not blueprint.choices:
        spec = replace(spec, outputs=2 * size, zero_blocks=((size, 2 * size, 0, _ALL_INPUTS),))
    weights, (weight, bias) = spec.initial_weights(rng), spec.last_layer
    weights[weight] *= 0.01
    weights[bias][:] = 0
    return spec, weights


def sample(outputs: Array, choices: Sequence[int], rng: np.random.Generator | None) -> Array:
    """An action for each row of the network's `outputs`: drawn with `rng`, or the likeliest."""
    actions: Array
    if not choices:
        size = outputs.shape[1] // 2
        actions = outputs[:, :size].copy()
        if rng:
            actions += np.exp(outputs[:, size:]) * rng.standard_normal(actions.shape, np.float32)
        return actions
    if rng:
        outputs = outputs + rng.gumbel(size=outputs.shape)  # the largest is a draw from the softmax
    if len(choices) == 1:
        return outputs.argmax(1)  # type: ignore[no-any-return]
    groups = np.split(outputs, np.cumsum(choices[:-1]), axis=1)
    return np.column_stack([logits.argmax(1) for logits in groups])
