"""Freezes a loop's `torch.nn.Module` as an ONNX policy, which loads without the loop's code."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, PolicyInputs, sha256
from rlpipe.core.protocols import Weights
from rlpipe.envs.generators import globals_put_back
from rlpipe.envs.make import Env
from rlpipe.envs.spaces import Observations, Space
from rlpipe.policies.actions import ARRAY_SPACES
from rlpipe.policies.function import FunctionPolicy
from rlpipe.policies.onnx_model import OnnxPolicy
from rlpipe.policies.tracing import trace

_NAME = "The module given to run.report"


def weights_of(module: nn.Module) -> Weights:
    tensors = {k: own for k, own in module.state_dict().items() if isinstance(own, torch.Tensor)}
    return {name: own.detach().cpu().float().numpy().copy() for name, own in tensors.items()}


def freeze(
    module: nn.Module, env: Env, seen: Sequence[Any], step: int
) -> tuple[Policy, str | None]:
    """The policy, and the reason if it cannot be stored. `seen` are observations to try it on."""
    with globals_put_back(), torch.no_grad():
        graph = _fitted(deepcopy(module).cpu().eval(), env, seen)
        in_torch = FunctionPolicy(graph.act, step=step)
        digest = sha256({"policy": weights_of(module)})
        try:
            exported = trace(graph, env.observation_space, env.action_space, digest)
            traced = OnnxPolicy(exported.model, _NAME, step, digest)
            traced.check(env)
            actions, _ = traced.act(PolicyInputs(seen, [{}] * len(seen), [None] * len(seen)))
        except Exception as error:  # torch's exporter has many of its own
            return in_torch, f"ONNX cannot hold it ({_first_line(error)})"
        if not np.allclose(actions, [graph.act(each) for each in seen], rtol=1e-3, atol=1e-4):
            return in_torch, "it samples, or branches in Python, so its ONNX model acts differently"
    return traced, None


class _Graph(nn.Module):
    """A module with the input and the output of an exported model."""

    def __init__(self, module: nn.Module, env: Env, takes_indices: bool) -> None:
        super().__init__()
        self.module, self.takes_indices = module, takes_indices
        self._observations, self._actions = Observations(env.observation_space), env.action_space
        self.eval()

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.unshaped(observations)
        actions = output.reshape(-1, *(self._actions.shape or ()))
        if isinstance(space := self._actions, spaces.Box):
            low, high = torch.tensor(np.array([space.low, space.high], np.float32))
            return actions.float().maximum(low).minimum(high)
        return actions if actions.is_floating_point() else actions.long()

    def unshaped(self, observations: torch.Tensor) -> Any:
        if self.takes_indices and isinstance(space := self._observations.space, spaces.Discrete):
            observations = observations.argmax(1) + int(space.start)
        return self.module(observations)

    def batch(self, observations: Sequence[Any]) -> torch.Tensor:
        space = self._observations.space
        rows = torch.from_numpy(self._observations.encode(observations))
        return rows.reshape(-1, *space.shape) if isinstance(space, spaces.Box) else rows

    @torch.no_grad()
    def act(self, observation: Any) -> Any:
        return self(self.batch([observation]))[0].numpy()


def _fitted(module: nn.Module, env: Env, seen: Sequence[Any]) -> _Graph:
    """Discrete observations come as one-hot rows, or else as indices: whichever it takes."""
    if not isinstance(env.action_space, ARRAY_SPACES):
        raise ConfigError(f"{_NAME} cannot act in {env.action_space}. Report a function instead.")
    ways = (False, True) if isinstance(env.observation_space, spaces.Discrete) else (False,)
    misfits = []
    for takes_indices in ways:
        graph = _Graph(module, env, takes_indices)
        misfits.append(_misfit(graph, graph.batch([seen[-1]] * 2), env.action_space))
        if not misfits[-1]:
            return graph
    is_box = isinstance(env.observation_space, spaces.Box)
    raise ConfigError(
        f"{_NAME} must turn a batch of {'' if is_box else 'flattened '}observations into their "
        f"actions in {env.action_space}, but {', and '.join(misfits)}."
    )


def _misfit(graph: _Graph, batch: torch.Tensor, actions: Space) -> str:
    given = "given indices" if graph.takes_indices else f"given float32 {list(batch.shape)}"
    try:
        output = graph.unshaped(batch)
    except (RuntimeError, LookupError, TypeError, ValueError) as error:
        return f"{given} it raises {type(error).__name__}: {_first_line(error)}"
    if not isinstance(output, torch.Tensor):
        return f"{given} it returns a {type(output).__name__}, and no tensor"
    if output.numel() == len(batch) * np.prod(actions.shape or ()):
        return ""
    advice = " (for scores, add an argmax)" if isinstance(actions, spaces.Discrete) else ""
    return f"{given} it returns the shape {list(output.shape)}{advice}"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")
