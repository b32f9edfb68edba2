"""DQN in torch, with every switch."""

import numpy as np
import torch
from torch import Tensor

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.dqn import losses
from rlpipe.algorithms.dqn.network import HasSwitches, Head, q_network
from rlpipe.algorithms.reference import TorchActor, TorchLearner
from rlpipe.core.protocols import Array, Batch, Metrics, Weights
from rlpipe.networks.mlp import MLP
from rlpipe.networks.spec import NetworkSpec


class QNetwork(MLP):
    """Gives [..., action, atom]: Q-values if there is one atom, and else log-probabilities."""

    def __init__(self, spec: NetworkSpec, weights: Weights, head: Head, device: str) -> None:
        super().__init__(spec, weights, device)
        self.head = head
        self.support = torch.linspace(head.v_min, head.v_max, head.atoms, device=device)

    def forward(self, x: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        output = super().forward(x, rng).reshape(*x.shape[:-1], -1, self.head.atoms)
        if self.head.dueling:
            output = losses.dueling(output[..., :1, :], output[..., 1:, :])
        return output.log_softmax(dim=-1) if self.head.atoms > 1 else output

    def values(self, output: Tensor) -> Tensor:
        """The Q-values that an output stands for, without its axis of atoms."""
        return output.exp() @ self.support if self.head.atoms > 1 else output.squeeze(-1)


class Actor(TorchActor):
    network: QNetwork

    def _make_network(self, weights: Weights) -> QNetwork:
        return QNetwork(self.spec, weights, Head(**self.head), self.device)

    def values_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        values = self.network.values(self.output(observations, rng)).cpu()
        return self.network.forbid(values, torch.from_numpy(observations)).numpy()

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        actions: Array = self.values_batch(observations, rng).argmax(axis=1)
        return actions

    def best(self, output: Tensor) -> Tensor:
        """The best actions, whatever the mask. `decide` gives the best allowed ones."""
        return self.network.values(output).argmax(dim=1)

    def decide(self, observations: Tensor, state: Tensor | None) -> tuple[Tensor, None]:
        values = self.network.values(self.network(observations))
        return self.network.forbid(values, observations).argmax(dim=1), None


class Learner(TorchLearner):
    actor: Actor

    def __init__(
        self, blueprint: Blueprint, options: HasSwitches, rng: np.random.Generator
    ) -> None:
        TorchLearner.__init__(self, blueprint, rng)
        self._switches = switches = options.switches
        spec = q_network(blueprint, switches)
        head = switches.head._asdict()
        self.actor = Actor(spec, spec.initial_weights(rng), head, blueprint.device)
        self.q = self.add_network("actor", self.actor.network, has_target=True)
        self._rows = torch.arange(blueprint.batch_size, device=blueprint.device)

    def update(
        self, batch: Batch, importance: Array | None = None, next_action: Array | None = None
    ) -> Metrics:
        """Bootstraps from `next_action`, as Sarsa does, or without it from the best action."""
        observation, action, reward, next_observation, discount = self.tensors(batch)
        online, rng = self.actor.network, self.rng
        with torch.no_grad():
            future = self.q.target(next_observation, rng)
            # Double Q-learning chooses with one network, and values with the other.
            judged = online(next_observation, rng) if self._switches.double else future
            best = online.forbid(online.values(judged), next_observation).argmax(dim=1)
            future = future[self._rows, best if next_action is None else self.tensor(next_action)]
        taken = online(observation, rng)[self._rows, action]
        q = online.values(taken)

        if online.head.atoms > 1:
            target = losses.project(online.support, reward, discount, future.exp())
            each = self.last_errors = losses.kl_divergence(taken, target)
        else:
            target = reward + discount * future.squeeze(1)
            each, self.last_errors = losses.huber(q, target), q - target
        loss = self.mean(each, importance)
        self.q.minimize(loss)
        value_loss = loss.item()
        return {
            "loss": value_loss,
            "value_loss": value_loss,
            "q": q.detach().mean().item(),
            "gradient_norm": self.q.gradient_norm,
        }
