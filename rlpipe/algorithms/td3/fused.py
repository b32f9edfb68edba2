"""TD3 and DDPG as kernels. `reference.py` has the same in torch."""

import math
from typing import NamedTuple

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.critics import fused as critics
from rlpipe.algorithms.fused import FusedActor, FusedLearner, Samples
from rlpipe.algorithms.td3.options import DDPG, Additions
from rlpipe.core.protocols import Array, Batch, Metrics
from rlpipe.kernels import mlp
from rlpipe.kernels.buffers import Network, Trained
from rlpipe.kernels.compiler import Kernel, subroutine


class Parts(NamedTuple):
    policy: Trained
    critics: tuple[Trained, Trained]  # DDPG's one is there twice, so that one kernel serves both
    additions: Additions
    action: Array  # room for a batch of the policy's actions


@subroutine
def _choose(action: Array, policy: Network, observation: Array) -> None:
    output = mlp.predict(policy, observation)
    for i in range(len(action)):
        for j in range(action.shape[1]):
            action[i, j] = 1 - 2 / (np.exp(np.float32(2) * output[i, j]) + 1)  # tanh, but faster


@subroutine
def _clamp(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


@subroutine
def _update_policy(parts: Parts, observation: Array) -> tuple[float, float]:
    """Steps the policy up the first critic's values. Returns its loss and its gradient's norm."""
    first, action, loss = parts.critics[0], parts.action, 0.0
    (size, actions), features = action.shape, observation.shape[1]
    _choose(action, parts.policy.online, observation)
    values = critics.q(first.online, observation, action)
    for i in range(size):
        first.deltas[-1, i, 0] = -1 / size
        loss -= values[i]
    mlp.input_gradient(first)
    slope, delta = first.deltas[0], parts.policy.deltas[-1]
    for i in range(size):
        for j in range(actions):
            delta[i, j] = slope[i, features + j] * (1 - action[i, j] * action[i, j])
    norm = mlp.minimize(parts.policy)
    return float(loss / size), norm


@Kernel
def _update(
    parts: Parts, batch: Batch, samples: Samples, noise: Array
) -> tuple[float, float, float, float | None]:
    """Returns the value loss, mean Q, gradient norm, and the policy's loss if it took a step."""
    (size, actions), action, additions = noise.shape, parts.action, parts.additions
    _choose(action, parts.policy.target, batch.next_observation)
    for i in range(size):
        samples.target[i], samples.errors[i] = np.inf, 0
        for j in range(actions):
            smoothing = _clamp(additions.target_noise * noise[i, j], additions.target_noise_clip)
            action[i, j] = _clamp(action[i, j] + smoothing, 1.0)
    for n in range(additions.critics):
        next_q = critics.q(parts.critics[n].target, batch.next_observation, action)
        for i in range(size):
            target = batch.reward[i] + batch.discount[i] * next_q[i]
            samples.target[i] = np.minimum(samples.target[i], target)
    loss = q = norm = policy_loss = 0.0
    share = 1 / additions.critics
    for n in range(additions.critics):
        own_loss, own_q, own_norm = critics.regress(parts.critics[n], batch, samples, share)
        loss, q, norm = loss + own_loss, q + own_q, math.hypot(norm, own_norm)
    is_due = parts.critics[0].adam.updates[0] % additions.policy_delay == 0
    if is_due:
        policy_loss, policy_norm = _update_policy(parts, batch.observation)
        norm = math.hypot(norm, policy_norm)
    return loss, q, norm, policy_loss if is_due else None


@Kernel
def _act(actions: Array, policy: Network, observations: Array) -> None:
    _choose(actions, policy, observations)


class Actor(FusedActor):
    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        observations = self.admit(observations)
        actions = np.empty((len(observations), self.spec.outputs), np.float32)
        _act(actions, self.network, observations)
        return actions


class Learner(FusedLearner):
    def __init__(self, blueprint: Blueprint, options: DDPG, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        spec = blueprint.network(blueprint.features, blueprint.actions)
        policy = self.add_actor(Actor(spec, spec.initial_weights(rng), {}), has_target=True)
        own = critics.add(self, options.additions.critics)
        self._noise = np.zeros((blueprint.batch_size, blueprint.actions), np.float32)
        self._parts = Parts(policy, (own[0], own[-1]), options.additions, self._noise.copy())

    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        self.rng.standard_normal(dtype=np.float32, out=self._noise)
        samples = self.samples(importance)
        loss, q, norm, policy_loss = _update(self._parts, batch, samples, self._noise)
        metrics = {"loss": loss, "value_loss": loss, "q": q, "gradient_norm": norm}
        if policy_loss is not None:
            metrics["policy_loss"] = policy_loss
        return metrics
