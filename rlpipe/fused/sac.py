"""Soft actor-critic. `rlpipe.agents.sac` is the reference."""

import math
from typing import NamedTuple

import numpy as np

from rlpipe.agents.blueprint import LOG_STD_RANGE, Blueprint, Head
from rlpipe.core.protocols import Action, Array, Batch, Weights
from rlpipe.fused import buffers, critics, mlp
from rlpipe.fused.buffers import Adam, Network, Samples, Trained
from rlpipe.fused.compiler import Kernel, piece
from rlpipe.fused.learner import FusedLearner

_LOG_2, _HALF_LOG_2PI = math.log(2), math.log(2 * math.pi) / 2


class Sample(NamedTuple):
    """Actions drawn from the policy, with what their gradient needs."""

    action: Array
    offset: Array  # from the mean, before squashing
    log_prob: Array


class Parts(NamedTuple):
    policy: Trained
    critics: tuple[Trained, Trained]
    log_temperature: Array
    temperature_adam: Adam
    sample: Sample


@piece
def _draw(sample: Sample, policy: Network, observation: Array, noise: Array) -> None:
    """The squashed Gaussian of `rlpipe.agents.losses`."""
    mlp.feed(policy, observation, 0)
    head = mlp.forward(policy)
    size, actions = noise.shape
    low, high = np.float32(LOG_STD_RANGE[0]), np.float32(LOG_STD_RANGE[1])
    for i in range(size):
        log_prob = 0.0
        for j in range(actions):
            log_std = head[i, actions + j]
            log_std = high if log_std > high else low if log_std < low else log_std
            sample.offset[i, j] = np.exp(log_std) * noise[i, j]
            raw = head[i, j] + sample.offset[i, j]
            decay = np.exp(np.float32(-2) * abs(raw))  # gives both tanh and the log of its slope
            sample.action[i, j] = math.copysign((1 - decay) / (1 + decay), raw)
            log_slope = 2 * (_LOG_2 - abs(raw) - np.log(np.float32(1) + decay))
            log_prob -= noise[i, j] ** 2 / 2 + log_std + _HALF_LOG_2PI + log_slope
        sample.log_prob[i] = log_prob


@piece
def _update_critics(
    parts: Parts, batch: Batch, samples: Samples, noise: Array, temperature: float
) -> float:
    sample, (one, other) = parts.sample, parts.critics
    _draw(sample, parts.policy.online, batch.next_observation, noise)
    first = critics.q(one.target, batch.next_observation, sample.action)
    second = critics.q(other.target, batch.next_observation, sample.action)
    for i in range(len(noise)):
        value = np.minimum(first[i], second[i]) - temperature * sample.log_prob[i]
        samples.target[i], samples.errors[i] = batch.reward[i] + batch.discount[i] * value, 0
    return critics.regress(one, batch, samples, 0.5) + critics.regress(other, batch, samples, 0.5)


@piece
def _update_policy(parts: Parts, observation: Array, noise: Array, temperature: float) -> None:
    (size, actions), features, sample = noise.shape, observation.shape[1], parts.sample
    _draw(sample, parts.policy.online, observation, noise)
    one, other = parts.critics
    first = critics.q(one.online, observation, sample.action)
    second = critics.q(other.online, observation, sample.action)
    for i in range(size):  # the gradient of the lower value
        one.deltas[-1, i, 0] = first[i] <= second[i]
        other.deltas[-1, i, 0] = 1 - one.deltas[-1, i, 0]
    from_one, from_other = mlp.input_gradient(one), mlp.input_gradient(other)

    head, delta = parts.policy.online.values[-1], parts.policy.deltas[-1]
    for i in range(size):
        for j in range(actions):
            action, q_slope = (
                sample.action[i, j],
                from_one[i, features + j] + from_other[i, features + j],
            )
            d_raw = 2 * temperature * action - q_slope * (1 - action * action)
            d_log_std = d_raw * sample.offset[i, j] - temperature
            is_free = LOG_STD_RANGE[0] <= head[i, actions + j] <= LOG_STD_RANGE[1]
            delta[i, j] = d_raw / size
            delta[i, actions + j] = d_log_std / size if is_free else 0.0
    mlp.minimize(parts.policy)


@Kernel
def _update(parts: Parts, batch: Batch, samples: Samples, noise: Array) -> float:
    temperature = math.exp(parts.log_temperature[0])
    loss = _update_critics(parts, batch, samples, noise[0], temperature)
    _update_policy(parts, batch.observation, noise[1], temperature)
    target_entropy = -noise.shape[2]
    parts.temperature_adam.gradient[0] = -(parts.sample.log_prob.mean() + target_entropy)
    mlp.adam_step(parts.log_temperature, parts.temperature_adam)
    return loss


@Kernel
def _act(sample: Sample, policy: Network, observation: Array, noise: Array) -> None:
    _draw(sample, policy, observation.reshape(1, -1), noise)


def _sample(size: int, actions: int) -> Sample:
    return Sample(*(np.zeros(shape, np.float32) for shape in [(size, actions)] * 2 + [(size,)]))


class Actor:
    def __init__(self, weights: Weights, head: Head) -> None:
        self.network = buffers.network(weights, samples=1)
        self._sample = _sample(1, self.network.layers[-1, 1] // 2)
        self._no_noise = np.zeros_like(self._sample.action)

    def act(self, observation: Array, rng: np.random.Generator | None) -> Action:
        noise = rng.standard_normal(self._no_noise.shape, np.float32) if rng else self._no_noise
        _act(self._sample, self.network, observation, noise)
        return self._sample.action.flatten()


class Learner(FusedLearner):
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        features, actions, size = blueprint.features, blueprint.actions, blueprint.batch_size
        weights = blueprint.mlp(features, 2 * actions, rng)
        policy = self.add_network("actor", weights)
        first, second = self.add_critics(2)
        temperature = self.add_scalar("temperature", "log")
        self._parts = Parts(policy, (first, second), *temperature, _sample(size, actions))
        self._noise = np.zeros((2, size, actions), np.float32)
        self.actor = Actor(weights, blueprint.head)
        self.actor.network = self.actor.network._replace(weights=policy.online.weights)

    def update(self, batch: Batch, importance: Array | None = None) -> float:
        self.rng.standard_normal(dtype=np.float32, out=self._noise)
        return _update(self._parts, batch, self.samples(importance), self._noise)

    def gauges(self) -> dict[str, float]:
        return {"temperature": float(np.exp(self._parts.log_temperature[0]))}
