"""Plays an environment with random actions that its mask allows."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlpipe.core.protocols import Array, Info
from rlpipe.envs.actions import action_kind, actions_for
from rlpipe.envs.beneath import as_reward
from rlpipe.envs.make import Env
from rlpipe.envs.masks import find_mask
from rlpipe.envs.spaces import Space


class Moment(NamedTuple):
    """What a reset or a step returned."""

    step: int  # 0 for the reset
    observation: Any
    info: Info
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


def random_episode(env: Env, seed: int, action_seed: int | None = None) -> Iterator[Moment]:
    """Plays an episode, only as far as it is read. The same seed gives the same actions."""
    actions = deepcopy(env.action_space)
    actions.seed(seed if action_seed is None else action_seed)
    observation, info = env.reset(seed=seed, options=None)
    moment = Moment(0, observation, info)
    yield moment
    while not moment.is_last:
        action = allowed_action(env, actions, moment.observation, moment.info)
        observation, reward, terminated, truncated, info = env.step(action)
        ends = bool(terminated), bool(truncated)
        moment = Moment(moment.step + 1, observation, info, as_reward(reward), *ends)
        yield moment


def allowed_action(env: Env, actions: Space, observation: Any, info: Info) -> Any:
    """A sample of `actions`, from among those that the environment's mask allows."""
    is_maskable = isinstance(info, dict) and not isinstance(actions, spaces.Box)
    return sample_allowed(actions, find_mask(env, observation, info) if is_maskable else None)


def sample_allowed(actions: Space, mask: Array | None) -> Any:
    """A sample of `actions`. A mask that does not fit them, or allows nothing, is ignored."""
    if mask is not None and mask.any() and action_kind(actions):
        own = actions_for(actions, masked=True)
        if len(mask) == own.mask_size:
            return own.decode(np.array([own.random(actions.np_random, mask)]))[0]
    return int(actions.sample()) if isinstance(actions, spaces.Discrete) else actions.sample()
