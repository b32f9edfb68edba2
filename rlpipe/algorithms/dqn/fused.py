"""DQN as kernels, with every switch. `reference.py` has the same in torch."""

from typing import NamedTuple

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.dqn import fused_categorical as categorical
from rlpipe.algorithms.dqn.network import HasSwitches, Head, q_network
from rlpipe.algorithms.fused import FusedActor, FusedLearner, Samples
from rlpipe.core.protocols import Array, Batch, Metrics, State, Weights
from rlpipe.kernels import buffers, mlp, noisy
from rlpipe.kernels.buffers import Network, Trained
from rlpipe.kernels.compiler import Kernel, inlined, subroutine
from rlpipe.kernels.noisy import Noise
from rlpipe.networks.spec import NetworkSpec

_GREEDY = np.zeros(0, np.int64)  # in place of next actions: bootstrap from the best ones


class Scores(NamedTuple):
    """How to read a network's outputs, with room to do so."""

    head: Head
    q: Array  # [sample, action]
    probabilities: Array  # [atom]


class Parts(NamedTuple):
    net: Trained
    double: bool
    choosing: Array  # the layers that it takes to choose an action
    noise: Noise  # for the target's pass, for that which chooses if `double`, and for the last
    scores: Scores
    best: Array  # room for each sample's best next action
    wanted: Array  # [sample, atom]: room for its target


@subroutine
def _outputs(network: Network, observations: Array, scores: Scores) -> Array:
    """For each sample, each action's atoms in turn: its Q-value if there is one, else logits."""
    outputs = mlp.predict(network, observations)
    atoms, actions = scores.head.atoms, scores.q.shape[1]
    for atom in range(atoms if scores.head.dueling else 0):
        for i in range(len(observations)):
            shift = outputs[i, atom]
            for action in range(actions):
                shift -= outputs[i, (1 + action) * atoms + atom] / actions
            for action in range(actions):
                outputs[i, action * atoms + atom] = outputs[i, (1 + action) * atoms + atom] + shift
    return outputs


@subroutine
def _choose(best: Array, network: Network, observations: Array, scores: Scores) -> None:
    """Fills `scores.q`, and gives `best` the best allowed action for each sample."""
    head, q, probabilities = scores
    outputs, atoms = _outputs(network, observations, scores), head.atoms
    for action in range(q.shape[1]):
        for i in range(len(q)):
            if atoms == 1:
                q[i, action] = outputs[i, action]
            else:
                categorical.softmax(probabilities, outputs[i, action * atoms :][:atoms])
                q[i, action] = categorical.mean(probabilities, head)
    mlp.forbid(network, q, observations)
    for i in range(len(q)):
        choice = 0
        for action in range(1, q.shape[1]):
            is_better = (q[i, action] > q[i, choice]) | np.isnan(q[i, action])
            choice = action if is_better else choice
        best[i] = choice


@Kernel
def _act(best: Array, network: Network, noise: Noise, observations: Array, scores: Scores) -> None:
    _choose(best, noisy.perturbed(network, noise, 0), observations, scores)


@inlined
def _set_targets(parts: Parts, batch: Batch, next_action: Array) -> None:
    """Fills `parts.wanted`. If `double`, one network chooses and the other values."""
    net, double, choosing, noise, scores, best, wanted = parts
    head, _, probabilities = scores
    judge = noisy.perturbed(net.online if double else net.target, noise, int(double))
    _choose(best, mlp.with_weights(judge, choosing, judge.weights), batch.next_observation, scores)
    if double:
        _outputs(noisy.perturbed(net.target, noise, 0), batch.next_observation, scores)
    outputs, actions = judge.values[-1], next_action if len(next_action) else best
    for i in range(len(wanted)):
        if head.atoms == 1:
            wanted[i, 0] = batch.reward[i] + batch.discount[i] * outputs[i, actions[i]]
        else:
            categorical.softmax(probabilities, outputs[i, actions[i] * head.atoms :][: head.atoms])
            categorical.project(wanted[i], probabilities, head, batch.reward[i], batch.discount[i])


@inlined
def _set_delta(delta: Array, scores: Scores, taken: int, atom: int, slope: float) -> None:
    """Takes the loss's slope for one atom of the taken action back to a sample's outputs."""
    dueling, atoms, actions = scores.head.dueling, scores.head.atoms, scores.q.shape[1]
    delta[atom] = slope  # the value's, unless the first action's replaces it
    for action in range(actions):
        delta[(dueling + action) * atoms + atom] = slope * ((action == taken) - dueling / actions)


@Kernel
def _update(
    parts: Parts, batch: Batch, samples: Samples, next_action: Array
) -> tuple[float, float, float]:
    """One gradient update. Returns the loss, the taken actions' mean Q, and the gradient's norm."""
    _set_targets(parts, batch, next_action)
    net, noise, scores, wanted = parts.net, parts.noise, parts.scores, parts.wanted
    head, _, probabilities = scores
    online, size = noisy.perturbed(net.online, noise, -1), len(wanted)
    outputs, delta = _outputs(online, batch.observation, scores), net.deltas[-1]
    loss = total = 0.0
    for i in range(size):
        taken, weight = batch.action[i], samples.importance[i] / size
        if head.atoms == 1:
            error = outputs[i, taken] - wanted[i, 0]
            slope = min(max(error, -1.0), 1.0)  # of the Huber loss
            loss += weight * slope * (error - slope / 2)
            total += outputs[i, taken]
            _set_delta(delta[i], scores, taken, 0, weight * slope)
        else:
            logits = outputs[i, taken * head.atoms :][: head.atoms]
            error = categorical.divergence(probabilities, logits, wanted[i])
            loss += weight * error
            total += categorical.mean(probabilities, head)
            for atom in range(head.atoms):
                slope = probabilities[atom] - wanted[i, atom]
                _set_delta(delta[i], scores, taken, atom, weight * slope)
        samples.errors[i] = abs(error)
    return loss, total / size, noisy.minimize(net, online, noise)


def _scores(head: Head, outputs: int, samples: int) -> Scores:
    q = np.zeros((samples, outputs // head.atoms - head.dueling), np.float32)
    return Scores(head, q, np.zeros(head.atoms, np.float32))


class Actor(FusedActor):
    def __init__(self, spec: NetworkSpec, weights: Weights, head: State) -> None:
        super().__init__(spec, weights, head)
        dueling, atoms, v_min, v_max = Head(**head)
        # Kernels check no type or index, and a policy file can come from anywhere.
        self.typed_head = Head(bool(dueling), int(atoms), float(v_min), float(v_max))
        if atoms < 1 or spec.outputs // atoms - bool(dueling) < max(spec.mask_size, 1):
            raise ValueError("This head does not fit its network's outputs.")
        self._scores = _scores(self.typed_head, spec.outputs, 1)
        self._noise = noisy.room_for(self.network, passes=1)
        self._no_noise = self._noise._replace(drawn=np.zeros((1, 0), np.float32))
        self._is_noisy, self._best = bool(self._noise.drawn.size), np.zeros(1, np.int64)

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        observations, noise = self.admit(observations), self._no_noise
        if len(observations) != len(self._best):
            self._best = np.zeros(len(observations), np.int64)
            self._scores = _scores(self.typed_head, self.spec.outputs, len(observations))
        if self._is_noisy and rng:
            noise = self._noise
            rng.standard_normal(dtype=np.float32, out=noise.drawn)
        _act(self._best, self.network, noise, observations, self._scores)
        return self._best.copy()

    def values_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        self.act_batch(observations, rng)
        return self._scores.q.copy()


class Learner(FusedLearner):
    def __init__(
        self, blueprint: Blueprint, options: HasSwitches, rng: np.random.Generator
    ) -> None:
        super().__init__(blueprint, rng)
        head, double, _ = options.switches
        spec, size = q_network(blueprint, options.switches), blueprint.batch_size
        actor = Actor(spec, spec.initial_weights(rng), head._asdict())
        choosing = actor.network.layers
        if double and head.dueling and head.atoms == 1 and spec.hidden and not spec.layer_norm:
            # The first half feeds only the state's value, which is the same for every action.
            choosing = buffers.without_first_units(choosing, spec.hidden[-1] // 2)
        self._parts = Parts(
            self.add_actor(actor, has_target=True),
            double,
            choosing,
            noisy.room_for(actor.network, passes=2 + double),
            _scores(actor.typed_head, spec.outputs, size),
            np.zeros(size, np.int64),
            np.zeros((size, head.atoms), np.float32),
        )

    def update(
        self, batch: Batch, importance: Array | None = None, next_action: Array | None = None
    ) -> Metrics:
        if (drawn := self._parts.noise.drawn).size:
            self.rng.standard_normal(dtype=np.float32, out=drawn)
        samples, taken = self.samples(importance), _GREEDY if next_action is None else next_action
        loss, q, norm = _update(self._parts, batch, samples, taken)
        return {"loss": loss, "value_loss": loss, "q": q, "gradient_norm": norm}
