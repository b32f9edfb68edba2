"""What `rlpipe.load_policy` returns: any policy, for one episode at a time."""

from typing import Any

import numpy as np

from rlpipe.core.policy import Policy, PolicyInputs


class LoadedPolicy:
    def __init__(self, policy: Policy, experience: Any = None) -> None:
        self.inner, self.experience = policy, experience  # for `evaluate`, and not public
        self._rng = np.random.default_rng()
        self.reset()

    def reset(self) -> None:
        """Call it at an episode's start. It clears whatever the policy remembers of the last."""
        self._memories: Any = [None]

    def seed(self, seed: int | np.random.Generator) -> None:
        """Makes the actions taken with `deterministic=False` repeatable. It also resets."""
        self._rng = np.random.default_rng(seed)
        self.reset()

    def act(self, observation: Any, deterministic: bool = True, *, mask: Any = None) -> Any:
        """An action for the environment, given one observation as it leaves `env.wrappers`."""
        if self.inner.needs_masks != (mask is not None):
            trained = "with masks, so it needs one" if mask is None else "without masks"
            raise ValueError(f"mask: this policy was trained {trained}.")
        masks = None if mask is None else [np.asarray(mask, bool)]
        rngs = None if deterministic else [self._rng]
        inputs = PolicyInputs([observation], [{}], self._memories, masks, rngs)
        actions, self._memories = self.inner.act(inputs)
        return actions[0]
