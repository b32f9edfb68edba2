"""A policy as an ONNX graph, from the environment's observations to its actions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlpipe.algorithms.reference import TorchActor
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.envs.actions import columns_of_parts
from rlpipe.envs.spaces import rebuild
from rlpipe.policies.exported import Exportable, Exported
from rlpipe.policies.flat_actions import shape_and_dtype
from rlpipe.policies.network import NetworkPolicy
from rlpipe.policies.tracing import trace


class _Graph(nn.Module):
    """What `NetworkPolicy.act` does, as a module to trace. Like that, it scales in float64."""

    def __init__(self, actor: TorchActor, policy: NetworkPolicy) -> None:
        super().__init__()
        self.network = actor.network  # so that the exporter finds the weights
        self._actor, self._spec, self._moments = actor, policy.spec, policy.moments
        self._actions = rebuild(policy.action_space)

    def forward(self, observation: Tensor, *further: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """`further` is the mask if the policy takes one, and then its state if it has memory."""
        features, spec = observation.unsqueeze(-1).flatten(1), self._spec
        if self._moments:
            mean, deviation = map(torch.tensor, (self._moments.mean, self._moments.deviation))
            features = ((features.double() - mean) / deviation.double()).float()
            features = features.clamp(-self._moments.limit, self._moments.limit)
        if spec.mask_size:
            features = torch.cat([features, further[0].float()], dim=1)
        chosen, state = self._actor.decide(features, further[-1] if spec.memory else None)
        shape, dtype = shape_and_dtype(self._actions)
        chosen = chosen.reshape(-1, math.prod(shape))
        parts = [_decoded(part, chosen[:, own]) for part, own in columns_of_parts(self._actions)]
        torch_dtype = torch.from_numpy(np.zeros(1, dtype)).dtype
        action = torch.cat([part.to(torch_dtype) for part in parts], dim=1).reshape(-1, *shape)
        return action if state is None else (action, state)


def _decoded(part: Any, chosen: Tensor) -> Tensor:
    """The environment's values for one part of the action space, from the agent's."""
    if not isinstance(part, spaces.Box):
        return chosen.long() + torch.tensor(np.ravel(getattr(part, "start", 0)).astype(np.int64))
    low, high = (torch.tensor(bound.astype(float).ravel()) for bound in (part.low, part.high))
    action = (high + low) / 2 + (high - low) / 2 * chosen.double()
    action = torch.minimum(torch.maximum(action, low), high)
    return action if np.issubdtype(part.low.dtype, np.floating) else action.round()


def to_onnx(policy: Policy) -> Exported:
    if isinstance(policy, Exportable):
        return policy.exported()
    if not isinstance(policy, NetworkPolicy):
        raise ConfigError("This policy is Python code and no network, so it cannot be exported.")
    actor = replace(policy, backend="torch").actor
    seen = rebuild(policy.observation_space)
    if not isinstance(actor, TorchActor) or type(actor).best is TorchActor.best:
        raise ConfigError(f"{policy.plug_in_actor} cannot be exported: it has no `best` method.")
    actions: Any = rebuild(policy.action_space)
    sizes = policy.spec.mask_size, policy.spec.memory
    return trace(_Graph(actor, policy), seen, actions, policy.sha256, *sizes)
