"""Checks the actions of a policy that rlpipe did not build."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.core.errors import ConfigError, Diverged
from rlpipe.envs.spaces import Space

ARRAY_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


def require_action_in(space: Space, action: Any, policy_name: str, is_learned: bool) -> Any:
    """The action in the space's own types. One outside it could earn what none inside can."""
    if (fitted := as_action_in(space, action)) is not None:
        return fitted
    if is_learned and _has_nan(action):
        raise Diverged("non-finite action")
    raise ConfigError(f"{policy_name} gave the action {action!r:.80}, which is not in {space}.")


def as_action_in(space: Space, action: Any) -> Any:
    """A number, list or array as an action of the space, or None if it is none."""
    if not isinstance(space, ARRAY_SPACES):
        return action if space.contains(action) else None
    if hasattr(action, "detach"):  # a torch tensor
        action = action.detach().cpu().numpy()
    try:
        given = np.asarray(action, np.float64).reshape(space.shape or ())
    except (TypeError, ValueError):
        return None
    is_whole = np.dtype(space.dtype).kind != "f"
    if not np.isfinite(given).all() or (is_whole and (given % 1).any()):
        return None
    fitted = given.astype(space.dtype)
    if not space.contains(fitted):
        return None
    return int(fitted) if isinstance(space, spaces.Discrete) else fitted


def _has_nan(action: Any) -> bool:
    with suppress(TypeError, ValueError, RuntimeError):
        return bool(np.isnan(np.asarray(action)).any())
    return False
