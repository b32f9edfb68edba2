"""PPO's agent for a shared encoder, which gives it each step's value as it acts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rlpipe.algorithms.ppo.agent import OnPolicyAgent, OnPolicyLearner
from rlpipe.core.protocols import Array, State


class OnePassLearner(OnPolicyLearner, Protocol):
    def act_and_assess(self, observation: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """A drawn action for each row, and `log_probs_and_values` of those."""


@dataclass(kw_only=True)
class OnePassAgent(OnPolicyAgent):
    """It notes log-probabilities and values while acting, which saves a pass over the rollout."""

    learner: OnePassLearner

    def __post_init__(self) -> None:
        self._noted = np.zeros((2, self.replay.capacity), np.float32)

    def _choose(self, features: Array, rates: Sequence[Any]) -> Array:
        first = self.replay.added % self.replay.capacity
        actions, assessed = self.learner.act_and_assess(features, self.rng)
        self._noted[:, first : first + self.envs] = assessed
        return actions

    def _log_probs_and_values(self, observation: Array, action: Array) -> Array:
        return self._noted

    def state_dict(self) -> State:
        return super().state_dict() | {"noted": self._noted.copy()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._noted = state["noted"].copy()
