"""Applies `env.wrappers` to a vectorised environment, as far as they are plain functions."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium.wrappers import (
    AddRenderObservation,
    TransformAction,
    TransformObservation,
    TransformReward,
)

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import Array
from rlpipe.envs.beneath import as_reward, layers
from rlpipe.envs.make import Env
from rlpipe.envs.vector.make import INSTEAD

_FUNCTIONS = TransformObservation, TransformAction, TransformReward


class Wrappers:
    """The wrappers between `bare` and `env`, applied to each environment's values in turn."""

    def __init__(self, env: Env, bare: Env) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        inward = list(takewhile(lambda layer: layer is not bare, layers(env)))
        for layer in inward:
            if not _is_a_plain_function(layer):
                raise ConfigError(
                    f"env.wrappers: {type(layer).__name__} cannot apply with env.vector=true. Only "
                    "Gymnasium's wrappers that are plain functions of an observation, an action "
                    f"or a reward can. Build it into the environment, or leave it out. {INSTEAD}"
                )
        self._on_action = [own.action for own in inward if isinstance(own, TransformAction)]
        outward = inward[::-1]
        self._on_reward = [own.reward for own in outward if isinstance(own, TransformReward)]
        self._on_observation = [
            own.observation for own in outward if isinstance(own, TransformObservation)
        ]

    def actions(self, actions: Sequence[Any]) -> Sequence[Any]:
        for change in self._on_action:
            actions = [change(action) for action in actions]
        return actions

    def observations(self, observations: Sequence[Any]) -> Sequence[Any]:
        for change in self._on_observation:
            observations = [change(observation) for observation in observations]
        return observations

    def rewards(self, rewards: Array) -> Array:
        for change in self._on_reward:
            rewards = np.array([as_reward(change(reward)) for reward in rewards.tolist()])
        return rewards


def _is_a_plain_function(wrapper: Env) -> bool:
    if isinstance(wrapper, AddRenderObservation):  # it would draw the single form, which is idle
        return False
    return isinstance(wrapper, _FUNCTIONS) and wrapper.__module__.startswith("gymnasium.")
