"""PPO's policy network, and how an action is drawn from its output. Both backends use these."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.protocols import Array, Weights
from rlpipe.networks.spec import NetworkSpec

_ALL_INPUTS = 2**31


def policy_network(
    blueprint: Blueprint, rng: np.random.Generator, log_std: float = 0.0, memory: int = 0
) -> tuple[NetworkSpec, Weights]:
    """A network that starts with nearly even odds, or with a log-deviation of `log_std`.

    It gives logits for each discrete choice. For Boxes, means and then log-deviations follow,
    which do not depend on the state: their weights stay 0, and only their bias is learned.
    """
    size = blueprint.actions
    spec = replace(blueprint.network(blueprint.features, size), memory=memory)
    if continuous := size - sum(blueprint.choices):
        end = size + continuous
        spec = replace(spec, outputs=end, zero_blocks=((size, end, 0, _ALL_INPUTS),))
    weights, (weight, bias) = spec.initial_weights(rng), spec.last_layer
    weights[weight] *= 0.01
    weights[bias][:size], weights[bias][size:] = 0, log_std
    return spec, weights


def sample(outputs: Array, choices: Sequence[int], rng: np.random.Generator | None) -> Array:
    """An action for each row of the network's `outputs`: drawn with `rng`, or the likeliest."""
    if not choices:
        return _sample_gaussian(outputs, rng)
    if (logits := sum(choices)) == outputs.shape[1]:
        return _sample_choices(outputs, choices, rng)
    indices = _sample_choices(outputs[:, :logits], choices, rng).astype(np.float32)
    return np.column_stack([indices, _sample_gaussian(outputs[:, logits:], rng)])


def _sample_gaussian(outputs: Array, rng: np.random.Generator | None) -> Array:
    size = outputs.shape[1] // 2
    actions = outputs[:, :size].copy()
    if rng:
        actions += np.exp(outputs[:, size:]) * rng.standard_normal(actions.shape, np.float32)
    return actions


def _sample_choices(
    logits: Array, choices: Sequence[int], rng: np.random.Generator | None
) -> Array:
    if rng:
        logits = logits + rng.gumbel(size=logits.shape)  # the largest is a draw from the softmax
    if len(choices) == 1:
        return logits.argmax(1)  # type: ignore[no-any-return]
    groups = np.split(logits, np.cumsum(choices[:-1]), axis=1)
    return np.column_stack([group.argmax(1) for group in groups])
