"""What `rlpipe.load_policy` returns: any policy, for one episode at a time."""

from itertools import accumulate
from typing import Any

import numpy as np

from rlpipe.core.errors import EnvFault
from rlpipe.core.policy import Policy, PolicyInputs
from rlpipe.core.protocols import Array, Info
from rlpipe.envs.actions import choices_in
from rlpipe.envs.masks import checked_mask
from rlpipe.envs.spaces import Space, rebuild
from rlpipe.policies.network import NetworkPolicy
from rlpipe.policies.onnx_model import OnnxPolicy
from rlpipe.policies.uniform import UniformPolicy


class LoadedPolicy:
    def __init__(self, policy: Policy, experience: Any = None) -> None:
        self.inner, self.experience = policy, experience  # for `evaluate`, and not public
        self._rng = np.random.default_rng()
        self._action_space: Space | None = None  # it orders the parts of a nested mask
        if isinstance(policy, NetworkPolicy):
            self._action_space = rebuild(policy.action_space)
        elif isinstance(policy, OnnxPolicy):
            self._action_space = policy.action_space
        self.reset()

    def reset(self) -> None:
        """Call it at an episode's start. It clears whatever the policy remembers of the last."""
        self._memories: Any = [None]

    def seed(self, seed: int | np.random.Generator) -> None:
        """Makes the actions taken with `deterministic=False` repeatable. It also resets."""
        self._rng = np.random.default_rng(seed)
        self.reset()

    def act(
        self,
        observation: Any,
        deterministic: bool = True,
        *,
        mask: Any = None,
        info: Info | None = None,
    ) -> Any:
        """An action for the environment, given one observation as it leaves `env.wrappers`.

        `mask` is for a policy that was trained with masks: true for each allowed action.
        `info` is for a function that has a parameter of that name.
        """
        takes_either = isinstance(self.inner, UniformPolicy)
        if self.inner.needs_masks != (mask is not None) and not takes_either:
            trained = "with masks, so it needs one" if mask is None else "without masks"
            raise ValueError(f"mask: this policy was trained {trained}.")
        masks = None if mask is None else [self._usable(mask)]
        rngs = None if deterministic else [self._rng]
        inputs = PolicyInputs([observation], [info or {}], self._memories, masks, rngs, [self._rng])
        actions, self._memories = self.inner.act(inputs)
        return actions[0]

    def _usable(self, given: Any) -> Array:
        space = self._action_space
        choices = () if space is None else choices_in(space)
        try:
            mask = checked_mask(given, space, sum(choices) or None)
        except EnvFault as fault:
            raise ValueError(str(fault)) from None
        if not all(part.any() for part in np.split(mask, list(accumulate(choices[:-1])))):
            raise ValueError("mask: it allows no action.")
        return mask
