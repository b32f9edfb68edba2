"""The policy `random`: uniform among the actions that the environment's mask allows."""

import hashlib
from collections.abc import Container, Sequence
from copy import deepcopy
from itertools import repeat
from typing import Any

from gymnasium import spaces

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import PolicyInputs
from rlpipe.core.protocols import Array, State
from rlpipe.envs.actions import action_kind, choices_in, describe_actions
from rlpipe.envs.make import Env
from rlpipe.envs.masks import mask_in, only_the_env_knows_its_mask
from rlpipe.envs.random_play import sample_allowed
from rlpipe.envs.spaces import Space, rebuild

KIND = "random"


class UniformPolicy:
    """Acts at random. Its memory is a copy of the action space, seeded for the episode."""

    step = 0
    sha256 = hashlib.sha256(KIND.encode()).hexdigest()
    foreign_code = ()

    def __init__(self, actions: Space | None = None) -> None:
        self._actions = actions
        self.needs_masks = False

    def check(self, env: Env) -> None:
        """It fits any environment. It finds a mask in `info` or an observation by itself."""
        self._actions = env.action_space
        self.needs_masks = bool(choices_in(self._actions)) and only_the_env_knows_its_mask(env)

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        rngs = inputs.rngs or inputs.episode_rngs
        assert rngs, "A random policy needs generators."
        masks = inputs.masks or map(
            mask_in, inputs.observations, inputs.infos, repeat(self._actions)
        )
        actions, samplers = [], []
        for sampler, mask, rng in zip(inputs.memories, masks, rngs, strict=True):
            if sampler is None:
                sampler = self._copy_of_actions(mask)
                sampler.seed(int(rng.integers(2**63)))
            actions.append(sample_allowed(sampler, mask))
            samplers.append(sampler)
        return actions, samplers

    def _copy_of_actions(self, mask: Array | None) -> Space:
        if self._actions is not None:
            return deepcopy(self._actions)
        if mask is None:
            raise ConfigError("random needs to know the actions: load_policy('random', env=...).")
        return spaces.Discrete(len(mask))

    def state_dict(self) -> State:
        actions: Any = self._actions
        is_known = actions is not None and (isinstance(actions, spaces.Box) or action_kind(actions))
        return {"kind": KIND, "action_space": describe_actions(actions) if is_known else None}

    @classmethod
    def from_state(cls, state: State, trusted: Container[str]) -> "UniformPolicy":
        return cls(state["action_space"] and rebuild(state["action_space"]))
