"""TD3 and DDPG. `rlpipe.agents.td3` is the reference."""

from typing import NamedTuple

import numpy as np

from rlpipe.agents.blueprint import Blueprint, Head
from rlpipe.core.protocols import Action, Array, Batch, Weights
from rlpipe.fused import buffers, critics, mlp
from rlpipe.fused.buffers import Network, Samples, Trained
from rlpipe.fused.compiler import Kernel, piece
from rlpipe.fused.learner import FusedLearner


class Parts(NamedTuple):
    policy: Trained
    critics: tuple[Trained, Trained]
    critic_count: int
    policy_delay: int
    target_noise: float
    target_noise_clip: float
    action: Array


@piece
def _choose(action: Array, policy: Network, observation: Array) -> None:
    mlp.feed(policy, observation, 0)
    output = mlp.forward(policy)
    for i in range(len(action)):
        for j in range(action.shape[1]):
            action[i, j] = 1 - 2 / (np.exp(np.float32(2) * output[i, j]) + 1)  # tanh, but faster


@piece
def _clamp(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


@Kernel
def _update(parts: Parts, batch: Batch, samples: Samples, noise: Array) -> float:
    (size, actions), action, loss = noise.shape, parts.action, 0.0
    _choose(action, parts.policy.target, batch.next_observation)
    for i in range(size):
        samples.target[i], samples.errors[i] = np.inf, 0
        for j in range(actions):
            smoothing = _clamp(parts.target_noise * noise[i, j], parts.target_noise_clip)
            action[i, j] = _clamp(action[i, j] + smoothing, 1.0)
    for n in range(parts.critic_count):
        next_q = critics.q(parts.critics[n].target, batch.next_observation, action)
        for i in range(size):
            target = batch.reward[i] + batch.discount[i] * next_q[i]
            samples.target[i] = np.minimum(samples.target[i], target)
    for n in range(parts.critic_count):
        loss += critics.regress(parts.critics[n], batch, samples, 1 / parts.critic_count)

    first, features = parts.critics[0], batch.observation.shape[1]
    if first.adam.updates[0] % parts.policy_delay == 0:
        _choose(action, parts.policy.online, batch.observation)
        critics.q(first.online, batch.observation, action)
        for i in range(size):
            first.deltas[-1, i, 0] = -1 / size
        slope, delta = mlp.input_gradient(first), parts.policy.deltas[-1]
        for i in range(size):
            for j in range(actions):
                delta[i, j] = slope[i, features + j] * (1 - action[i, j] * action[i, j])
        mlp.minimize(parts.policy)
    return loss


@Kernel
def _act(action: Array, policy: Network, observation: Array) -> None:
    _choose(action.reshape(1, -1), policy, observation.reshape(1, -1))


class Actor:
    def __init__(self, weights: Weights, head: Head) -> None:
        self.network = buffers.network(weights, samples=1)
        self._size = int(self.network.layers[-1, 1])

    def act(self, observation: Array, rng: np.random.Generator | None) -> Action:
        action = np.empty(self._size, np.float32)
        _act(action, self.network, observation)
        return action


class Learner(FusedLearner):
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        weights = blueprint.mlp(blueprint.features, blueprint.actions, rng)
        policy = self.add_network("actor", weights, has_target=True)
        own = self.add_critics(2 if blueprint.twin else 1)
        self._noise = np.zeros((blueprint.batch_size, blueprint.actions), np.float32)
        self._parts = Parts(
            policy,
            (own[0], own[-1]),
            len(own),
            blueprint.policy_delay,
            float(blueprint.target_noise),
            float(blueprint.target_noise_clip),
            np.zeros_like(self._noise),
        )
        self.actor = Actor(weights, blueprint.head)
        self.actor.network = self.actor.network._replace(weights=policy.online.weights)

    def update(self, batch: Batch, importance: Array | None = None) -> float:
        self.rng.standard_normal(dtype=np.float32, out=self._noise)
        return _update(self._parts, batch, self.samples(importance), self._noise)
