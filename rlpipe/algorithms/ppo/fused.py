"""PPO as kernels. `reference.py` has the same in torch."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.fused import FusedActor, FusedLearner
from rlpipe.algorithms.ppo.network import policy_network, sample
from rlpipe.algorithms.ppo.options import PPO
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.core.protocols import Array, Metrics
from rlpipe.kernels import mlp
from rlpipe.kernels.adam import adam_step
from rlpipe.kernels.buffers import OUTPUTS, Network, Trained
from rlpipe.kernels.compiler import Kernel, inlined, subroutine
from rlpipe.kernels.random import Source, source_of, uniform

_HALF_LOG_2PI = math.log(2 * math.pi) / 2
_CHUNK = 256  # the units of more samples would not stay in the L2 cache


class Parts(NamedTuple):
    policy: Trained
    value: Trained
    choices: Array
    clip_range: float
    entropy_weight: float
    slopes: Array  # [2, output]: the gradients of one sample's log-probability, and of its entropy
    chunk: int  # the samples that go through the networks at a time


@inlined
def _categorical(
    logits: Array, action: Array, choices: Array, slopes: Array
) -> tuple[float, float]:
    """One action's log-probability and the policy's entropy, as in `losses.categorical`.

    Their gradients with respect to `logits` go into `slopes[0]` and `slopes[1]`.
    """
    log_prob, entropy, start = 0.0, 0.0, 0
    for group in range(len(choices)):
        stop, taken = start + choices[group], start + int(action[group])
        highest, total, own_entropy = logits[start], np.float32(0), np.float32(0)
        for j in range(start, stop):
            highest = max(highest, logits[j])
        for j in range(start, stop):
            slopes[0, j] = np.exp(logits[j] - highest)
            total += slopes[0, j]
        log_total = highest + np.log(total)
        for j in range(start, stop):
            own_entropy -= slopes[0, j] / total * (logits[j] - log_total)
        for j in range(start, stop):
            probability = slopes[0, j] / total
            slopes[0, j] = (j == taken) - probability
            slopes[1, j] = -probability * (logits[j] - log_total + own_entropy)
        log_prob += logits[taken] - log_total
        entropy, start = entropy + float(own_entropy), stop
    return log_prob, entropy


@inlined
def _gaussian(output: Array, action: Array, choices: int, slopes: Array) -> tuple[float, float]:
    """As `_categorical`, for the values after an action's `choices`. See `losses.gaussian`."""
    log_prob, entropy, size = 0.0, 0.0, len(action) - choices
    first = slopes.shape[1] - 2 * size
    for j in range(first, first + size):
        log_std = output[size + j]
        precision = np.exp(-log_std)
        z = (action[choices + j - first] - output[j]) * precision
        log_prob -= z * z / 2 + log_std + _HALF_LOG_2PI
        entropy += 0.5 + log_std + _HALF_LOG_2PI
        slopes[0, j], slopes[0, size + j] = z * precision, z * z - 1
        slopes[1, j], slopes[1, size + j] = 0, 1
    return log_prob, entropy


@inlined
def _log_prob_and_entropy(parts: Parts, output: Array, action: Array) -> tuple[float, float]:
    discrete = _categorical(output, action, parts.choices, parts.slopes)
    continuous = _gaussian(output, action, len(parts.choices), parts.slopes)
    return discrete[0] + continuous[0], discrete[1] + continuous[1]


@subroutine
def _policy_outputs(network: Network, observations: Array) -> Array:
    outputs = mlp.predict(network, observations)
    mlp.forbid(network, outputs, observations)
    return outputs


@Kernel
def _log_probs_and_values(out: Array, parts: Parts, observation: Array, action: Array) -> None:
    for start in range(0, len(action), parts.chunk):
        seen = observation[start : start + parts.chunk]
        output = _policy_outputs(mlp.for_fewer(parts.policy, len(seen)).online, seen)
        value = mlp.predict(mlp.for_fewer(parts.value, len(seen)).online, seen)
        for i in range(len(seen)):
            out[0, start + i] = _log_prob_and_entropy(parts, output[i], action[start + i])[0]
            out[1, start + i] = value[i, 0]


@Kernel
def _log_probs(out: Array, parts: Parts, observation: Array, action: Array) -> None:
    for start in range(0, len(action), parts.chunk):
        seen = observation[start : start + parts.chunk]
        output = _policy_outputs(mlp.for_fewer(parts.policy, len(seen)).online, seen)
        for i in range(len(seen)):
            out[start + i] = _log_prob_and_entropy(parts, output[i], action[start + i])[0]


@Kernel
def _update(parts: Parts, batch: Minibatch) -> tuple[float, ...]:
    """One update. Returns the policy and value losses, entropy, share clipped and gradient norm."""
    slopes, size = parts.slopes, len(batch.action)
    policy_loss = value_loss = total_entropy = outside = 0.0
    for start in range(0, size, parts.chunk):
        seen = batch.observation[start : start + parts.chunk]
        policy, delta = mlp.for_fewer(parts.policy, len(seen)), parts.policy.deltas[-1]
        output = _policy_outputs(policy.online, seen)
        for i in range(len(seen)):
            row = start + i
            log_prob, entropy = _log_prob_and_entropy(parts, output[i], batch.action[row])
            ratio = np.exp(np.float32(log_prob - batch.log_prob[row]))
            advantage = batch.advantage[row]
            bound = 1 + math.copysign(parts.clip_range, advantage)
            is_clipped = ((ratio > bound) & (advantage > 0)) | ((ratio < bound) & (advantage <= 0))
            push = 0.0 if is_clipped else ratio * advantage
            for j in range(slopes.shape[1]):
                slope = push * slopes[0, j] + parts.entropy_weight * slopes[1, j]
                delta[i, j] = slope * (-1 / size)
            policy_loss -= bound * advantage if is_clipped else push
            total_entropy += entropy
            outside += abs(ratio - 1) > parts.clip_range
        mlp.weight_gradient(policy, start > 0)

        critic, delta = mlp.for_fewer(parts.value, len(seen)), parts.value.deltas[-1]
        value = mlp.predict(critic.online, seen)
        for i in range(len(seen)):
            error = value[i, 0] - batch.target[start + i]
            delta[i, 0] = error * (1 / size)
            value_loss += error * error / 2
        mlp.weight_gradient(critic, start > 0)
    policy_loss -= parts.entropy_weight * total_entropy
    policy_norm = adam_step(parts.policy.online.weights, parts.policy.adam)
    norm = math.hypot(policy_norm, adam_step(parts.value.online.weights, parts.value.adam))
    return policy_loss / size, value_loss / size, total_entropy / size, outside / size, norm


@Kernel
def _predict(network: Network, observations: Array) -> None:
    _policy_outputs(network, observations)


@Kernel
def _draw_one_choice(actions: Array, network: Network, observations: Array, source: Source) -> None:
    """`sample` for a Discrete space, where NumPy's calls would cost more than the network does."""
    logits = _policy_outputs(network, observations)
    for i in range(len(actions)):
        actions[i], highest = 0, -np.inf
        for j in range(network.layers[-1, OUTPUTS]):
            noisy = logits[i, j] - math.log(-math.log(1 - uniform(source)))  # Gumbel noise
            if noisy > highest:
                actions[i], highest = j, noisy


class Actor(FusedActor):
    _rng: np.random.Generator | None = None

    @cached_property
    def _has_one_choice(self) -> bool:
        return list(self.head["choices"]) == [self.spec.outputs]

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        observations = self.admit(observations)
        network, choices = self.network, self.head["choices"]
        if rng is None or not self._has_one_choice:
            _predict(network, observations)
            return sample(network.values[-1, : network.samples, : self.spec.outputs], choices, rng)
        if rng is not self._rng:
            self._rng, self._source = rng, source_of(rng)
        actions = np.empty(network.samples, np.int64)
        _draw_one_choice(actions, network, observations, self._source)
        return actions


class Learner(FusedLearner):
    def __init__(self, blueprint: Blueprint, options: PPO, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        spec, weights = policy_network(blueprint, rng, options.initial_log_std)
        value = blueprint.for_critics.network(spec.inputs, 1)
        self._parts = Parts(
            self.add_actor(Actor(spec, weights, {"choices": list(blueprint.choices)})),
            self.add_network("value", value, value.initial_weights(rng), is_critic=True),
            np.array(blueprint.choices, np.int64),
            float(options.clip_range),
            float(options.entropy_weight),
            np.zeros((2, spec.outputs), np.float32),
            min(blueprint.batch_size, _CHUNK),
        )

    def set_loss(self, clip_range: float, entropy_weight: float) -> None:
        self._parts = self._parts._replace(clip_range=clip_range, entropy_weight=entropy_weight)

    def log_probs_and_values(self, observation: Array, action: Array) -> Array:
        """As [2, sample], for any number of samples."""
        both = np.empty((2, len(action)), np.float32)
        _log_probs_and_values(both, self._parts, observation, action)
        return both

    def log_probs(self, observation: Array, action: Array) -> Array:
        log_probs = np.empty(len(action), np.float32)
        _log_probs(log_probs, self._parts, observation, action)
        return log_probs

    def update(self, batch: Minibatch) -> Metrics:
        policy_loss, value_loss, entropy, clip_fraction, norm = _update(self._parts, batch)
        return {
            "loss": policy_loss + value_loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "clip_fraction": clip_fraction,
            "gradient_norm": norm,
        }
