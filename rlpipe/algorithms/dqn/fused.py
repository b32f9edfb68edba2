"""DQN as kernels, with the double and dueling switches. `reference.py` has the same in torch."""

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.dqn.network import HasSwitches, Head, q_network
from rlpipe.algorithms.fused import NEEDS_TORCH, FusedActor, FusedLearner, Samples
from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import Array, Batch, Metrics, State, Weights
from rlpipe.kernels import mlp
from rlpipe.kernels.buffers import Network, Trained
from rlpipe.kernels.compiler import Kernel, inlined, subroutine
from rlpipe.networks.spec import NetworkSpec

_GREEDY = np.zeros(0, np.int64)  # in place of next actions: bootstrap from the best ones


@inlined
def _best(q: Array, actions: int) -> int:
    best = 0
    for action in range(1, actions):
        if q[action] > q[best] or np.isnan(q[action]):
            best = action
    return best


@subroutine
def _values(network: Network, observation: Array, dueling: bool) -> Array:
    """Q-values, as [sample, action] with padding. The next pass overwrites them."""
    output, actions = mlp.predict(network, observation), network.layers[-1, 1] - dueling
    for i in range(network.samples if dueling else 0):
        shift = output[i, 0]
        for action in range(actions):
            shift -= output[i, 1 + action] / actions
        for action in range(actions):
            output[i, action] = output[i, 1 + action] + shift
    return output


@Kernel
def _act(actions: Array, network: Network, observations: Array, dueling: bool) -> None:
    q = _values(network, observations, dueling)
    mlp.forbid(network, q, observations)
    for i in range(len(actions)):
        actions[i] = _best(q[i], network.layers[-1, 1] - dueling)


@Kernel
def _update(
    net: Trained, batch: Batch, samples: Samples, next_action: Array, double: bool, dueling: bool
) -> tuple[float, float, float]:
    """One gradient update. Returns the loss, the taken actions' mean Q, and the gradient's norm."""
    size, actions, target = len(batch.reward), net.online.layers[-1, 1] - dueling, samples.target
    next_q = _values(net.online if double else net.target, batch.next_observation, dueling)
    mlp.forbid(net.online, next_q, batch.next_observation)
    for i in range(size):
        # Kept here, since the next pass overwrites next_q.
        target[i] = next_action[i] if len(next_action) else _best(next_q[i], actions)
    if double:
        next_q = _values(net.target, batch.next_observation, dueling)
    for i in range(size):
        target[i] = batch.reward[i] + batch.discount[i] * next_q[i, int(target[i])]

    q, delta = _values(net.online, batch.observation, dueling), net.deltas[-1]
    loss = total = 0.0
    for i in range(size):
        total += q[i, batch.action[i]]
        error = q[i, batch.action[i]] - target[i]
        slope = min(max(error, -1.0), 1.0)  # of the Huber loss
        loss += samples.importance[i] * slope * (error - slope / 2)
        samples.errors[i] = abs(error)
        slope *= samples.importance[i] / size
        delta[i, 0] = slope  # the value's, unless the first action's replaces it
        for action in range(actions):
            delta[i, dueling + action] = slope * ((action == batch.action[i]) - dueling / actions)
    norm = mlp.minimize(net)
    return loss / size, total / size, norm


class Actor(FusedActor):
    def __init__(self, spec: NetworkSpec, weights: Weights, head: State) -> None:
        self._dueling, atoms, *_ = Head(**head)
        if atoms > 1:
            raise ConfigError(NEEDS_TORCH)
        super().__init__(spec, weights, head)

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        observations = self.admit(observations)
        actions = np.empty(len(observations), np.int64)
        _act(actions, self.network, observations, self._dueling)
        return actions

    def values_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        self.act_batch(observations, rng)
        outputs = self.network.values[-1]
        values: Array = outputs[: len(observations), : self.spec.outputs - self._dueling].copy()
        return values


class Learner(FusedLearner):
    def __init__(
        self, blueprint: Blueprint, options: HasSwitches, rng: np.random.Generator
    ) -> None:
        super().__init__(blueprint, rng)
        head, self._double, _ = options.switches
        spec, self._dueling = q_network(blueprint, options.switches), head.dueling
        self._q = self.add_actor(Actor(spec, spec.initial_weights(rng), head._asdict()), True)

    def update(
        self, batch: Batch, importance: Array | None = None, next_action: Array | None = None
    ) -> Metrics:
        samples, taken = self.samples(importance), _GREEDY if next_action is None else next_action
        loss, q, norm = _update(self._q, batch, samples, taken, self._double, self._dueling)
        return {"loss": loss, "value_loss": loss, "q": q, "gradient_norm": norm}
