"""An SB3 policy as an ONNX graph, from the environment's observations to its actions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlpipe.envs.columns import parts_of
from rlpipe.envs.spaces import Space, rebuild
from rlpipe.policies.exported import Exported
from rlpipe.policies.tracing import trace

if TYPE_CHECKING:
    from rlpipe.policies.sb3.policy import SB3Policy


class _Graph(nn.Module):
    """What `SB3Policy.act` does, as a module to trace."""

    def __init__(self, policy: "SB3Policy", seen: Space) -> None:
        super().__init__()
        self.network = policy.network
        self._seen, self._normalizer = seen, policy.normalizer
        self._has_masks = policy.needs_masks
        self.lstm_shape = getattr(self.network, "lstm_hidden_state_shape", None)

    def forward(self, observation: Tensor, extra: Tensor | None = None) -> Any:
        """`extra` is the mask or the state. No SB3 policy has both."""
        network, given = self.network, self._unflattened(observation)
        if not self.lstm_shape:
            masks = {"action_masks": extra} if self._has_masks else {}
            return self._for_the_env(network._predict(given, deterministic=True, **masks))
        assert extra is not None
        layers, _, width = self.lstm_shape
        state = tuple(extra.reshape(-1, 2, layers, width).permute(1, 2, 0, 3).unbind())
        action, state = network._predict(given, state, extra[:, 0] * 0, deterministic=True)
        return self._for_the_env(action), torch.stack(state).permute(2, 0, 1, 3).flatten(1)

    def _unflattened(self, observation: Tensor) -> Any:
        taken = self.network.observation_space
        if not isinstance(self._seen, spaces.Dict):
            return self._part("", observation, self._seen, taken)
        parts = zip(self._seen, parts_of(self._seen), strict=True)
        return {
            key: self._part(key, observation[:, columns], part, taken[key])
            for key, (part, columns) in parts
        }

    def _part(self, key: str, values: Tensor, seen: Any, taken: Any) -> Tensor:
        if isinstance(seen, spaces.Discrete):
            return values.argmax(1)
        if isinstance(seen, spaces.MultiDiscrete):
            return torch.stack(
                [own.argmax(1) for own in torch.split(values, seen.nvec.tolist(), 1)], 1
            )
        values, own = values.reshape(-1, *seen.shape), self._normalizer
        if own and key in own["means"]:
            mean, deviation = (torch.tensor(own[name][key]) for name in ("means", "deviations"))
            values = ((values.double() - mean) / deviation).float().clamp(-own["clip"], own["clip"])
        return values if seen.shape == taken.shape else values.permute(0, 3, 1, 2)

    def _for_the_env(self, action: Tensor) -> Tensor:
        space = self.network.action_space
        action = action.reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            low, high = (
                torch.tensor(bound, dtype=torch.float32) for bound in (space.low, space.high)
            )
            if self.network.squash_output:
                action = low + (action + 1) / 2 * (high - low)
            action = torch.minimum(torch.maximum(action, low), high)
        return action.to(torch.from_numpy(np.zeros(1, space.dtype)).dtype)


def export(policy: "SB3Policy") -> Exported:
    seen = rebuild(policy.seen_space or policy.observation_space)
    graph, actions = _Graph(policy, seen), rebuild(policy.action_space)
    mask_size = policy.network.action_net.out_features if policy.needs_masks else 0
    state_size = 2 * graph.lstm_shape[0] * graph.lstm_shape[2] if graph.lstm_shape else 0
    try:
        return trace(graph.eval(), seen, actions, policy.sha256, mask_size, state_size)
    finally:
        policy.network.set_training_mode(False)
