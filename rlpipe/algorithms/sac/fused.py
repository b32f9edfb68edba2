"""SAC as kernels. `reference.py` has the same in torch."""

import math
from typing import NamedTuple

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.critics import fused as critics
from rlpipe.algorithms.fused import FusedActor, FusedLearner, Samples
from rlpipe.algorithms.sac.options import LOG_STD_RANGE, SAC
from rlpipe.core.protocols import Array, Batch, Metrics, State, Weights
from rlpipe.kernels import mlp
from rlpipe.kernels.adam import adam_step
from rlpipe.kernels.buffers import INPUTS, Adam, Network, Trained
from rlpipe.kernels.compiler import Kernel, subroutine
from rlpipe.networks.spec import NetworkSpec

_LOG_2, _HALF_LOG_2PI = math.log(2), math.log(2 * math.pi) / 2


class Drawn(NamedTuple):
    """Actions drawn from the policy, with what their gradient needs."""

    action: Array
    offset: Array  # from the mean, before squashing
    log_prob: Array


class Parts(NamedTuple):
    policy: Trained
    critics: tuple[Trained, Trained]
    log_temperature: Array
    temperature_adam: Adam
    fixed_temperature: float  # NaN if it is learned
    target_entropy: float
    drawn: Drawn


@subroutine
def draw(drawn: Drawn, policy: Network, observation: Array, noise: Array) -> None:
    """Fills `drawn` from the policy, as `losses.squashed_gaussian` does."""
    head = mlp.predict(policy, observation)
    size, actions = noise.shape
    low, high = np.float32(LOG_STD_RANGE[0]), np.float32(LOG_STD_RANGE[1])
    for i in range(size):
        log_prob = 0.0
        for j in range(actions):
            log_std = head[i, actions + j]
            log_std = high if log_std > high else low if log_std < low else log_std
            drawn.offset[i, j] = np.exp(log_std) * noise[i, j]
            raw = head[i, j] + drawn.offset[i, j]
            decay = np.exp(np.float32(-2) * abs(raw))  # gives both tanh and the log of its slope
            drawn.action[i, j] = math.copysign((1 - decay) / (1 + decay), raw)
            log_slope = 2 * (_LOG_2 - abs(raw) - np.log(np.float32(1) + decay))
            log_prob -= noise[i, j] ** 2 / 2 + log_std + _HALF_LOG_2PI + log_slope
        drawn.log_prob[i] = log_prob


@subroutine
def _update_critics(
    parts: Parts, batch: Batch, samples: Samples, noise: Array, temperature: float
) -> tuple[float, float, float]:
    """Steps both critics. Returns their summed loss, mean value and joint gradient norm."""
    drawn, (one, other) = parts.drawn, parts.critics
    draw(drawn, parts.policy.online, batch.next_observation, noise)
    first = critics.q(one.target, batch.next_observation, drawn.action)
    second = critics.q(other.target, batch.next_observation, drawn.action)
    for i in range(len(noise)):
        value = np.minimum(first[i], second[i]) - temperature * drawn.log_prob[i]
        samples.target[i], samples.errors[i] = batch.reward[i] + batch.discount[i] * value, 0
    loss, q, norm = critics.regress(one, batch, samples, 0.5)
    other_loss, other_q, other_norm = critics.regress(other, batch, samples, 0.5)
    return loss + other_loss, q + other_q, math.hypot(norm, other_norm)


@subroutine
def _value_drawn_actions(parts: Parts, observation: Array) -> float:
    """Returns the mean of the lower values, and gives the critics' outputs their slopes."""
    one, other = parts.critics
    first = critics.q(one.online, observation, parts.drawn.action)
    second = critics.q(other.online, observation, parts.drawn.action)
    total = 0.0
    for i in range(len(observation)):
        total += min(first[i], second[i])
        one.deltas[-1, i, 0] = first[i] <= second[i]
        other.deltas[-1, i, 0] = 1 - one.deltas[-1, i, 0]
    return float(total / len(observation))


@subroutine
def update_policy_and_temperature(parts: Parts, temperature: float) -> tuple[float, float]:
    """Steps both, once the critics have valued `parts.drawn` and have their outputs' slopes.

    Returns the actions' mean log-probability, and the norm of the policy's gradient.
    """
    (one, other), drawn = parts.critics, parts.drawn
    (size, actions), features = drawn.action.shape, parts.policy.online.layers[0, INPUTS]
    mlp.input_gradient(one)
    mlp.input_gradient(other)
    from_one, from_other = one.deltas[0], other.deltas[0]

    head, delta = parts.policy.online.values[-1], parts.policy.deltas[-1]
    for i in range(size):
        for j in range(actions):
            action = drawn.action[i, j]
            q_slope = from_one[i, features + j] + from_other[i, features + j]
            d_raw = 2 * temperature * action - q_slope * (1 - action * action)
            d_log_std = d_raw * drawn.offset[i, j] - temperature
            is_free = LOG_STD_RANGE[0] <= head[i, actions + j] <= LOG_STD_RANGE[1]
            delta[i, j] = d_raw / size
            delta[i, actions + j] = d_log_std / size if is_free else 0.0
    norm, log_prob = mlp.minimize(parts.policy), drawn.log_prob.mean()
    if math.isnan(parts.fixed_temperature):
        parts.temperature_adam.gradient[0] = -(log_prob + parts.target_entropy)
        adam_step(parts.log_temperature, parts.temperature_adam)
    return float(log_prob), norm


@subroutine
def temperature_of(parts: Parts) -> float:
    is_learned = math.isnan(parts.fixed_temperature)
    return math.exp(parts.log_temperature[0]) if is_learned else parts.fixed_temperature


@Kernel
def _update(parts: Parts, batch: Batch, samples: Samples, noise: Array) -> tuple[float, ...]:
    """One update. Returns the value loss, mean Q, policy loss, entropy and gradient norm."""
    temperature = temperature_of(parts)
    loss, q, norm = _update_critics(parts, batch, samples, noise[0], temperature)
    draw(parts.drawn, parts.policy.online, batch.observation, noise[1])
    value = _value_drawn_actions(parts, batch.observation)
    log_prob, policy_norm = update_policy_and_temperature(parts, temperature)
    return loss, q, temperature * log_prob - value, -log_prob, math.hypot(norm, policy_norm)


@Kernel
def _act(drawn: Drawn, policy: Network, observations: Array, noise: Array) -> None:
    draw(drawn, policy, observations, noise)


def _room_to_draw(size: int, actions: int) -> Drawn:
    action, offset = np.zeros((2, size, actions), np.float32)
    return Drawn(action, offset, np.zeros(size, np.float32))


class Actor(FusedActor):
    def __init__(self, spec: NetworkSpec, weights: Weights, head: State) -> None:
        super().__init__(spec, weights, head)
        self._drawn = _room_to_draw(1, spec.outputs // 2)

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        observations = self.admit(observations)
        shape = len(observations), self.spec.outputs // 2
        if self._drawn.action.shape != shape:
            self._drawn = _room_to_draw(*shape)
        noise = rng.standard_normal(shape, np.float32) if rng else np.zeros(shape, np.float32)
        _act(self._drawn, self.network, observations, noise)
        return self._drawn.action.copy()


class Learner(FusedLearner):
    def __init__(
        self, blueprint: Blueprint, options: SAC, rng: np.random.Generator, critic_outputs: int = 1
    ) -> None:
        super().__init__(blueprint, rng)
        actions, size = blueprint.actions, blueprint.batch_size
        spec = blueprint.network(blueprint.features, 2 * actions)
        policy = self.add_actor(Actor(spec, spec.initial_weights(rng), {}))
        first, second = critics.add(self, 2, critic_outputs)
        log_temperature, temperature_adam = self.add_scalar("temperature", "log")
        log_temperature[0] = math.log(options.initial_temperature)
        self._fixed_temperature = fixed = options.fixed_temperature
        self._parts = Parts(
            policy,
            (first, second),
            log_temperature,
            temperature_adam,
            math.nan if fixed is None else fixed,
            options.target_entropy_for(actions),
            _room_to_draw(size, actions),
        )
        self._noise = np.zeros((2, size, actions), np.float32)

    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        self.rng.standard_normal(dtype=np.float32, out=self._noise)
        loss, q, policy_loss, entropy, norm = self._run_kernel(batch, self.samples(importance))
        return {
            "loss": loss,
            "value_loss": loss,
            "q": q,
            "policy_loss": policy_loss,
            "entropy": entropy,
            "gradient_norm": norm,
        }

    def _run_kernel(self, batch: Batch, samples: Samples) -> tuple[float, ...]:
        return _update(self._parts, batch, samples, self._noise)

    def gauges(self) -> Metrics:
        fixed, learned = self._fixed_temperature, float(np.exp(self._parts.log_temperature[0]))
        return super().gauges() | {"temperature": learned if fixed is None else fixed}
