"""A Python function as a policy, such as a heuristic."""

import hashlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import PolicyInputs
from rlpipe.core.protocols import State
from rlpipe.envs.make import Env
from rlpipe.envs.spaces import Space


class FunctionPolicy:
    """Calls `function(observation)`, and passes `info` too if it has a parameter of that name."""

    step = 0
    needs_masks = False

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        """`name` is its `module:name`, if it was imported by that."""
        self._function = function
        self._name = name or getattr(function, "__qualname__", type(function).__name__)
        self.foreign_code = [name] if name else []
        self.sha256 = hashlib.sha256(self._name.encode()).hexdigest()
        self._action_space: Space | None = None
        try:
            signature = inspect.signature(function)
        except ValueError:  # a built-in has none
            self._takes_info = False
            return
        self._takes_info = "info" in signature.parameters
        try:
            signature.bind(None, **({"info": None} if self._takes_info else {}))
        except TypeError as error:
            raise ConfigError(f"{self._name} must take an observation, but {error}.") from None

    @classmethod
    def imported(cls, name: str) -> "FunctionPolicy":
        try:
            function = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(f"Cannot import {name}: {error}.") from error
        if not callable(function):
            raise ConfigError(f"{name} is no function of an observation.")
        return cls(function, name)

    def check(self, env: Env) -> None:
        """Its actions cannot be known beforehand, so `act` checks each against this space."""
        self._action_space = env.action_space

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        actions = [
            self._function(observation, **({"info": info} if self._takes_info else {}))
            for observation, info in zip(inputs.observations, inputs.infos, strict=True)
        ]
        if (space := self._action_space) is not None:
            actions = [self._fitted(action, space) for action in actions]
        return actions, inputs.memories

    def _fitted(self, action: Any, space: Space) -> Any:
        """The action in the space's own types. An action outside it could earn what none can."""
        fitted = as_action_in(space, action)
        if fitted is None:
            raise ConfigError(
                f"{self._name} gave the action {action!r:.80}, which is not in {space}."
            )
        return fitted

    def state_dict(self) -> State:
        return {}


def as_action_in(space: Space, action: Any) -> Any:
    """A number, list or array as an action of the space, or None if it is none."""
    if not isinstance(
        space, spaces.Discrete | spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        return action if space.contains(action) else None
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
