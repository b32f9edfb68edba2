"""The base classes of the torch backend, which is the reference for the fused one."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.agents.protocols import Actor
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.protocols import Array, Metrics, State, Weights
from rlpipe.networks.mlp import MLP
from rlpipe.networks.spec import NetworkSpec
from rlpipe.networks.trained import Trained


class TorchActor(Actor):
    """Acts with one network. A stored policy makes it again from the same first three arguments."""

    def __init__(
        self, spec: NetworkSpec, weights: Weights, head: State, device: str = "cpu"
    ) -> None:
        """`head` is whatever else the algorithm needs to know to read the network's outputs."""
        self.spec, self.head, self.device = spec, head, device
        self.network = self._make_network(weights)

    def _make_network(self, weights: Weights) -> MLP:
        return MLP(self.spec, weights, self.device)

    @torch.inference_mode()
    def output(self, observations: Array, rng: np.random.Generator | None = None) -> Tensor:
        """The network's output. Noisy layers draw from `rng`."""
        return self.network.forward(torch.from_numpy(observations).to(self.device), rng)

    def best(self, output: Tensor) -> Tensor:
        """The best action for each of a batch of outputs."""
        raise NotImplementedError

    def decide(self, observations: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The best allowed actions, and the next state if it has memory. Exporting traces this."""
        return self.best(self.network(observations)), None

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return self.best(self.output(observations, rng)).numpy(force=True)


class TorchLearner:
    """Keeps named networks, and gives each its optimiser, target updates and checkpoints."""

    actor: TorchActor

    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self.blueprint = blueprint
        self.rng = rng
        self.last_errors = torch.zeros(blueprint.batch_size)
        self._parts: dict[str, Trained] = {}

    def mlp(self, inputs: int, outputs: int) -> MLP:
        """A new network with the config's encoder and layers. Inputs begin with the observation."""
        spec = self.blueprint.network(inputs, outputs)
        return MLP(spec, spec.initial_weights(self.rng), self.blueprint.device)

    def add_network(
        self, name: str, network: nn.Module, has_target: bool = False, is_critic: bool = False
    ) -> Trained:
        plan = self.blueprint.for_critics if is_critic else self.blueprint
        part = self._parts[name] = Trained(network, plan.optimizer, has_target)
        if self.blueprint.shared:
            part.online.share_memory()
            part.target.share_memory()
        return part

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.blueprint.device)

    def tensors(self, batch: Iterable[Array]) -> list[Tensor]:
        return [self.tensor(column) for column in batch]

    def mean(self, losses: Tensor, importance: Array | None) -> Tensor:
        """The mean of the samples' losses, each weighted by its importance if there is one."""
        return (losses if importance is None else losses * self.tensor(importance)).mean()

    def errors(self) -> Array:
        return self.last_errors.abs().numpy(force=True)

    def sync_target(self) -> None:
        for part in self._parts.values():
            part.sync_target(self.blueprint.rho)

    def scale_step_sizes(self, earlier_layers: float, last_layer: float) -> None:
        for part in self._parts.values():
            part.scale_step_sizes(earlier_layers, last_layer)

    def last_layers(self) -> dict[str, list[str]]:
        return {name: part.last_layer for name, part in self._parts.items()}

    def gauges(self) -> Metrics:
        part = next(iter(self._parts.values()))  # the actor's
        return {"step_size": part.step_size}

    def weights(self) -> dict[str, Weights]:
        return {name: part.weights() for name, part in self._parts.items()}

    def state_dict(self) -> State:
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        return {**parts, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.rng.bit_generator.state = state["rng"]
