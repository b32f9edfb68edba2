"""A torch network together with its optimiser and its target copy."""

import copy
import math

import torch
from torch import Tensor, nn

from rlpipe.core.protocols import State, Weights
from rlpipe.networks.mlp import MLP, load_weights, weights_of
from rlpipe.networks.spec import ADAM_BETAS, ADAM_EPSILON, OptimizerSpec


class Trained:
    """A network with Adam, gradient clipping and, if asked for, a target copy."""

    def __init__(self, network: nn.Module, optimizer: OptimizerSpec, target: bool = False) -> None:
        self.online = network
        self.target = copy.deepcopy(network).requires_grad_(False) if target else nn.Identity()
        named = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.last_layer = _last_layer(network, list(named))
        last = {name: named.pop(name) for name in self.last_layer}
        self._named, self._groups = named | last, (list(named.values()), list(last.values()))
        self.parameters = list(self._named.values())
        self._pairs = list(zip(self.target.parameters(), network.parameters(), strict=False))
        self.updates = 0
        self.gradient_norm = 0.0  # of the latest step, before clipping
        self._optimizer = optimizer
        self._adam = torch.optim.Adam(
            self.parameters, optimizer.step_size, ADAM_BETAS, ADAM_EPSILON, fused=True
        )

    def minimize(self, loss: Tensor) -> None:
        """Takes one clipped Adam step down the gradient of `loss`."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        limit = self._optimizer.gradient_limit
        norm = self.gradient_norm = torch.cat([g.reshape(-1) for g in gradients]).norm().item()
        if self._optimizer.gradient_clip == "value":
            gradients = tuple(gradient.clamp(-limit, limit) for gradient in gradients)
        elif norm > limit:
            gradients = tuple(gradient * (limit / norm) for gradient in gradients)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self._adam.step()
        self.updates += 1

    @property
    def step_size(self) -> float:
        """The step size that the last layer has now."""
        return float(self._adam.param_groups[-1]["lr"])

    def scale_step_sizes(self, earlier_layers: float, last_layer: float) -> None:
        """Sets each part's step size to this multiple of the optimiser's own."""
        group = self._adam.param_groups[0]  # only one until now, since each costs a dispatch
        self._adam.param_groups = [
            {**group, "params": parameters, "lr": self._optimizer.step_size * factor}
            for parameters, factor in zip(self._groups, (earlier_layers, last_layer), strict=True)
            if parameters
        ]

    @torch.no_grad()
    def sync_target(self, rho: float) -> None:
        """Moves the target a share `rho` of the way to the online network.

        Buffers are copied, since they are counts or averages already.
        """
        for target, online in self._pairs:
            target.lerp_(online, rho)
        # Looked up each time, since a module may replace a buffer rather than change it.
        for stale, fresh in zip(self.target.buffers(), self.online.buffers(), strict=False):
            stale.copy_(fresh)

    def weights(self) -> Weights:
        return weights_of(self.online)

    def state_dict(self) -> State:
        def moment(key: str) -> Weights:
            tensors = {
                name: self._adam.state[p][key] if self.updates else torch.zeros_like(p)
                for name, p in self._named.items()
            }
            return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}

        return {
            "weights": self.weights(),
            "target": weights_of(self.target),
            "updates": self.updates,
            "first_moment": moment("exp_avg"),
            "second_moment": moment("exp_avg_sq"),
        }

    def load_state_dict(self, state: State) -> None:
        load_weights(self.online, state["weights"])
        load_weights(self.target, state["target"])
        self.updates = state["updates"]
        adam = self._adam.state_dict()
        adam["state"] = {
            index: {
                "step": torch.tensor(float(state["updates"])),
                "exp_avg": torch.tensor(state["first_moment"][name]),
                "exp_avg_sq": torch.tensor(state["second_moment"][name]),
            }
            for index, name in enumerate(self._named)
        }
        self._adam.load_state_dict(adam)


def joint_gradient_norm(*networks: Trained) -> float:
    """The norm of these networks' latest gradients, before clipping, taken as one vector."""
    return math.hypot(*(network.gradient_norm for network in networks))


def _last_layer(network: nn.Module, names: list[str]) -> list[str]:
    """The names of the last layer's weights. Of any other module, the last one's that has some."""
    if isinstance(network, MLP):
        return [name for name in network.spec.last_layer if name in names]
    return [name for name in names if name.rpartition(".")[0] == names[-1].rpartition(".")[0]]
