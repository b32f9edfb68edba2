"""A policy as an ONNX graph, from the environment's observations to its actions."""

import io
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlpipe.algorithms.reference import TorchActor
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.envs.normalize import Moments
from rlpipe.envs.spaces import layout, rebuild
from rlpipe.policies.network import NetworkPolicy
from rlpipe.shipping.exported import EXPORT_VERSION, Exported

_OPSET = 17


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
    if not isinstance(policy, NetworkPolicy):
        raise ConfigError("Only the policies of rlpipe's own agents can be exported.")
    actor = replace(policy, backend="torch").actor
    seen = rebuild(policy.observation_space)
    if not isinstance(actor, TorchActor) or type(actor).best is TorchActor.best:
        raise ConfigError(f"{policy.plug_in_actor} cannot be exported: it has no `best` method.")
    actions: Any = rebuild(policy.action_space)
    shape = seen.shape if isinstance(seen, spaces.Box) else (spaces.flatdim(seen),)
    file, names = io.BytesIO(), ("observation", "action")
    with warnings.catch_warnings(action="ignore"):  # about constants, which are meant as such
        torch.onnx.export(
            _Graph(actor, policy.moments, actions),
            (torch.zeros(2, *shape),),
            file,  # type: ignore[arg-type]
            dynamo=False,  # the newer exporter takes seconds, and another dependency
            opset_version=_OPSET,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes={name: {0: "batch"} for name in names},
        )
    model = onnx.load_from_string(file.getvalue())
    about = {"format_version": EXPORT_VERSION, "policy_sha256": policy.sha256}
    if columns := None if isinstance(seen, spaces.Box) else layout(seen):
        about["observation_layout"] = columns
    onnx.helper.set_model_props(model, {f"rlpipe.{k}": str(value) for k, value in about.items()})
    return Exported(model.SerializeToString(), shape, actions.shape, actions.dtype, columns)
