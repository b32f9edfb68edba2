"""Torch networks, and the optimiser and target copy that go with one."""

import copy

import torch
from torch import Tensor, nn

from rlpipe.agents.blueprint import ADAM_BETAS, ADAM_EPSILON, Blueprint
from rlpipe.core.protocols import Array, Batch, State, Weights


class MLP(nn.ModuleList):
    """Dense layers with ReLU between them."""

    def __init__(self, weights: Weights, device: str = "cpu") -> None:
        super().__init__()
        for index in range(len(weights) // 2):
            fan_out, fan_in = weights[f"{index}.weight"].shape
            self.append(nn.Linear(fan_in, fan_out, device="meta"))  # draws no random numbers
        self.to_empty(device=device)
        load_weights(self, weights)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self
        for layer in hidden:
            x = layer.forward(x).relu_()
        output: Tensor = last.forward(x)
        return output


class Trained:
    """A network with Adam, gradient clipping and, if asked for, a target copy."""

    def __init__(self, network: nn.Module, blueprint: Blueprint, target: bool = False) -> None:
        self.online = network
        self.target = copy.deepcopy(network).requires_grad_(False) if target else nn.Identity()
        self.parameters = list(network.parameters())
        self._target_parameters = list(self.target.parameters())
        self._blueprint = blueprint
        self._adam = torch.optim.Adam(
            self.parameters, blueprint.step_size, ADAM_BETAS, ADAM_EPSILON, fused=True
        )

    def minimize(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters)
        limit = self._blueprint.gradient_limit
        if self._blueprint.gradient_clip == "value":
            gradients = tuple(gradient.clamp(-limit, limit) for gradient in gradients)
        elif (norm := nn.utils.parameters_to_vector(gradients).norm().item()) > limit:
            gradients = tuple(gradient * (limit / norm) for gradient in gradients)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self._adam.step()

    @torch.no_grad()
    def sync_target(self) -> None:
        for target, online in zip(self._target_parameters, self.parameters, strict=True):
            target.lerp_(online, self._blueprint.rho)

    def weights(self) -> Weights:
        return weights_of(self.online)

    def state_dict(self) -> State:
        moments = {name: self._adam.state.get(p) for name, p in self.online.named_parameters()}
        started = {name: state for name, state in moments.items() if state}
        return {
            "weights": self.weights(),
            "target": weights_of(self.target),
            "updates": max((int(state["step"]) for state in started.values()), default=0),
            "first_moment": {name: _copy(state["exp_avg"]) for name, state in started.items()},
            "second_moment": {name: _copy(state["exp_avg_sq"]) for name, state in started.items()},
        }

    def load_state_dict(self, state: State) -> None:
        load_weights(self.online, state["weights"])
        load_weights(self.target, state["target"])
        adam = self._adam.state_dict()
        adam["state"] = {
            index: {
                "step": torch.tensor(float(state["updates"])),
                "exp_avg": torch.tensor(state["first_moment"][name]),
                "exp_avg_sq": torch.tensor(state["second_moment"][name]),
            }
            for index, (name, _) in enumerate(self.online.named_parameters())
            if state["updates"]
        }
        self._adam.load_state_dict(adam)


def weights_of(network: nn.Module) -> Weights:
    return {name: _copy(tensor) for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def tensors(batch: Batch, device: str) -> list[Tensor]:
    return [torch.from_numpy(column).to(device) for column in batch]


def _copy(tensor: Tensor) -> Array:
    return tensor.numpy(force=True).copy()
