"""A policy as an ONNX graph, from the environment's observations to its actions."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlpipe.algorithms.reference import TorchActor
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.envs.normalize import Moments
from rlpipe.envs.spaces import rebuild
from rlpipe.policies.exported import Exportable, Exported
from rlpipe.policies.network import NetworkPolicy
from rlpipe.policies.tracing import trace


class _Graph(nn.Module):
    """What `NetworkPolicy.act` does, as a module to trace. Like that, it scales in float64."""

    def __init__(self, actor: TorchActor, moments: Moments | None, actions: Any) -> None:
        super().__init__()
        self.network = actor.network  # so that the exporter finds the weights
        self._actor, self._moments, self._actions = actor, moments, actions

    def forward(self, observation: Tensor) -> Tensor:
        features, space = observation.unsqueeze(-1).flatten(1), self._actions
        if self._moments:
            mean, deviation = map(torch.tensor, (self._moments.mean, self._moments.deviation))
            features = ((features.double() - mean) / deviation.double()).float()
            features = features.clamp(-self._moments.limit, self._moments.limit)
        action = self._actor.best(self.network(features)).reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            low, high = (torch.tensor(bound.astype(float)) for bound in (space.low, space.high))
            action = (high + low) / 2 + (high - low) / 2 * action.double()
            action = torch.minimum(torch.maximum(action, low), high)
            action = action if np.issubdtype(space.low.dtype, np.floating) else action.round()
        else:
            action = action + torch.tensor(np.array(space.start, np.int64))
        return action.to(torch.from_numpy(np.zeros(1, space.dtype)).dtype)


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
    return trace(_Graph(actor, policy.moments, actions), seen, actions, policy.sha256)
