"""A torch network together with its optimiser and its target copy."""

import copy
import math
from collections.abc import Sequence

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
        self._named, self._earlier = named | last, len(named)
        self.parameters: list[Tensor] = list(self._named.values())
        self._pairs = list(zip(self.target.parameters(), network.parameters(), strict=False))
        self.updates = 0
        self.gradient_norm = 0.0  # of the latest step, before clipping
        self._optimizer = optimizer
        self._moments = {
            key: [torch.zeros_like(parameter) for parameter in self.parameters]
            for key in ("first_moment", "second_moment")
        }
        self._count = torch.zeros((), device=self.parameters[0].device)  # `updates`, for the kernel
        self.scale_step_sizes(1, 1)

    def minimize(self, loss: Tensor) -> None:
        """Takes one clipped Adam step down the gradient of `loss`."""
        minimize_together(loss, self)

    def step(self, gradients: Sequence[Tensor]) -> None:
        """Takes one clipped Adam step, given a gradient for each of its `parameters`."""
        limit, gradients = self._optimizer.gradient_limit, [g.contiguous() for g in gradients]
        norm = self.gradient_norm = torch.stack(torch._foreach_norm(gradients)).norm().item()
        if self._optimizer.gradient_clip == "value":
            gradients = [gradient.clamp(-limit, limit) for gradient in gradients]
        elif norm > limit:
            gradients = torch._foreach_mul(gradients, limit / norm)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        self.updates += 1
        self._count.fill_(self.updates)
        for group, step_size in self._step_sizes:
            self._adam(group, gradients, step_size)

    @torch.no_grad()
    def _adam(self, group: slice, gradients: Sequence[Tensor], step_size: float) -> None:
        """The kernel of `torch.optim.Adam`, which itself is slow to call and slower to import."""
        parameters = self.parameters[group]
        first, second = (moments[group] for moments in self._moments.values())
        torch._fused_adam_(
            parameters,
            list(gradients[group]),
            first,
            second,
            [],
            [self._count] * len(parameters),
            lr=step_size,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            eps=ADAM_EPSILON,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )

    @property
    def step_size(self) -> float:
        """The step size that the last layer has now."""
        return self._step_sizes[-1][1]

    def scale_step_sizes(self, earlier_layers: float, last_layer: float) -> None:
        """Sets each part's step size to this multiple of the optimiser's own."""
        groups = [(slice(self._earlier), earlier_layers), (slice(self._earlier, None), last_layer)]
        if earlier_layers == last_layer:  # each group costs a call
            groups = [(slice(None), last_layer)]
        self._step_sizes = [
            (group, float(self._optimizer.step_size * factor))
            for group, factor in groups
            if self.parameters[group]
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
        moments = {
            key: {
                name: tensor.numpy(force=True).copy()
                for name, tensor in zip(self._named, tensors, strict=True)
            }
            for key, tensors in self._moments.items()
        }
        return {
            "weights": self.weights(),
            "target": weights_of(self.target),
            "updates": self.updates,
            **moments,
        }

    def load_state_dict(self, state: State) -> None:
        load_weights(self.online, state["weights"])
        load_weights(self.target, state["target"])
        self.updates = state["updates"]
        for key, tensors in self._moments.items():
            for name, tensor in zip(self._named, tensors, strict=True):
                tensor.copy_(torch.tensor(state[key][name]))


def minimize_together(loss: Tensor, *networks: Trained) -> None:
    """Goes back through `loss` once. Each network then takes its own clipped Adam step."""
    parameters = [parameter for network in networks for parameter in network.parameters]
    gradients = iter(torch.autograd.grad(loss, parameters, materialize_grads=True))
    for network in networks:
        network.step([next(gradients) for _ in network.parameters])


def joint_gradient_norm(*networks: Trained) -> float:
    """The norm of these networks' latest gradients, before clipping, taken as one vector."""
    return math.hypot(*(network.gradient_norm for network in networks))


def _last_layer(network: nn.Module, names: list[str]) -> list[str]:
    """The names of the last layer's weights. Of any other module, the last one's that has some."""
    if isinstance(network, MLP):
        return [name for name in network.spec.last_layer if name in names]
    return [name for name in names if name.rpartition(".")[0] == names[-1].rpartition(".")[0]]
