"""Finds an environment's action mask, in any of the three places where people put it."""

from typing import Any

import numpy as np

from rlpipe.core.protocols import Array, Info
from rlpipe.envs.make import Env

PLACES = 'info["action_mask"], a Dict observation\'s action_mask, or a method action_masks()'


def find_mask(env: Env, observation: Any, info: Info) -> Array | None:
    """True for each allowed action, or None if there is no mask.

    For MultiDiscrete actions, the masks of the parts come one after another.
    """
    if "action_mask" in info:
        mask = info["action_mask"]
    elif isinstance(observation, dict) and "action_mask" in observation:
        mask = observation["action_mask"]
    elif env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")()
    else:
        return None
    return np.hstack(mask).astype(bool)
