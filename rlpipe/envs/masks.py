"""Finds an environment's action mask, in any of the three places where people put it."""

from typing import Any

import numpy as np

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import Array, Info
from rlpipe.envs.make import Env

PLACES = 'info["action_mask"], a Dict observation\'s action_mask, or a method action_masks()'


def find_mask(env: Env, observation: Any, info: Info) -> Array | None:
    """True for each allowed action, or None if there is no mask.

    For MultiDiscrete actions, the masks of the parts come one after another.
    """
    mask = mask_in(observation, info)
    if mask is None and env.has_wrapper_attr("action_masks"):
        return np.hstack(env.get_wrapper_attr("action_masks")()).astype(bool)
    return mask


def mask_in(observation: Any, info: Info) -> Array | None:
    """As `find_mask`, but without asking the environment."""
    for place in (info, observation):
        if isinstance(place, dict) and "action_mask" in place:
            return np.hstack(place["action_mask"]).astype(bool)
    return None


def require_mask(env: Env, observation: Any, info: Info) -> Array:
    if (mask := find_mask(env, observation, info)) is None:
        raise ConfigError(f"The policy needs an action mask, and there is none in {PLACES}.")
    return mask
