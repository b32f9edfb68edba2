"""Deep Q-learning. `rlpipe.agents.dqn` is the reference."""

import numpy as np

from rlpipe.agents.blueprint import Blueprint
from rlpipe.core.protocols import Action, Array, Batch, Weights
from rlpipe.fused import buffers, mlp
from rlpipe.fused.buffers import Network, Trained
from rlpipe.fused.compiler import Kernel, inlined
from rlpipe.fused.learner import FusedLearner


@inlined
def _best(q: Array, actions: int) -> int:
    best = 0
    for action in range(1, actions):
        if q[action] > q[best] or np.isnan(q[action]):
            best = action
    return best


@Kernel
def _act(network: Network, observation: Array) -> int:
    mlp.feed(network, observation.reshape(1, -1), 0)
    return _best(mlp.forward(network)[0], network.layers[-1, 1])


@Kernel
def _update(net: Trained, batch: Batch, target: Array) -> float:
    size, actions = len(batch.reward), net.online.layers[-1, 1]
    mlp.feed(net.target, batch.next_observation, 0)
    next_q = mlp.forward(net.target)
    for i in range(size):
        target[i] = batch.reward[i] + batch.discount[i] * next_q[i, _best(next_q[i], actions)]

    mlp.feed(net.online, batch.observation, 0)
    q, delta, loss = mlp.forward(net.online), net.deltas[-1], 0.0
    for i in range(size):
        error = q[i, batch.action[i]] - target[i]
        slope = min(max(error, -1.0), 1.0)  # of the Huber loss
        loss += slope * (error - slope / 2)
        for action in range(actions):
            delta[i, action] = slope / size if action == batch.action[i] else 0.0
    mlp.minimize(net)
    return loss / size


class Actor:
    def __init__(self, weights: Weights) -> None:
        self.network = buffers.network(weights, samples=1)

    def act(self, observation: Array, rng: np.random.Generator | None) -> Action:
        return _act(self.network, observation)


class Learner(FusedLearner):
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        weights = blueprint.mlp(blueprint.features, blueprint.actions, rng)
        self._q = self.add_network("actor", weights, has_target=True)
        self._targets = np.zeros(blueprint.batch_size, np.float32)
        self.actor = Actor(weights)
        self.actor.network = self.actor.network._replace(weights=self._q.online.weights)

    def update(self, batch: Batch) -> float:
        return _update(self._q, batch, self._targets)
