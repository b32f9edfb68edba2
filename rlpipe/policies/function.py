"""A Python function as a policy, such as a heuristic."""

import hashlib
import inspect
import json
from collections.abc import Callable, Container, Sequence
from copy import deepcopy
from typing import Any

from rlpipe.core.functions import check_call, import_function
from rlpipe.core.policy import PolicyInputs, check_trust
from rlpipe.core.protocols import State
from rlpipe.core.secrets import is_secret, scrub_message
from rlpipe.core.trees import flatten
from rlpipe.envs.make import Env
from rlpipe.envs.spaces import Space
from rlpipe.policies.actions import require_action_in

KIND = "function"


class FunctionPolicy:
    """Calls `function(observation, **kwargs)`, with `info` and `mask` too if it asks for them."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        kwargs: State | None = None,
        step: int = 0,
    ) -> None:
        """`name` is its `module:name`, if it was imported by that. Only then can it be stored."""
        self.step = step
        self.foreign_code = [name] if name else []
        self._function, self._kwargs = function, kwargs or {}
        self._own_kwargs = deepcopy(self._kwargs)  # which the function may change
        self._name = name or getattr(function, "__qualname__", type(function).__name__)
        identity = self._name + (json.dumps(kwargs, sort_keys=True) if kwargs else "")
        self.sha256 = hashlib.sha256(identity.encode()).hexdigest()
        self._action_space: Space | None = None
        self._wanted = [name for name in _wanted_by(function) if name not in self._kwargs]
        self.needs_masks = "mask" in self._wanted
        check_call(function, self._name, "an observation", [*self._kwargs, *self._wanted])

    @classmethod
    def imported(cls, name: str, kwargs: State | None = None) -> "FunctionPolicy":
        return cls(import_function(name), name, kwargs)

    def check(self, env: Env) -> None:
        """Its actions cannot be known beforehand, so `act` checks each against this space."""
        self._action_space = env.action_space

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        actions = []
        for row, observation in enumerate(inputs.observations):
            given = {"info": inputs.infos[row], "mask": inputs.masks and inputs.masks[row].copy()}
            kwargs = self._own_kwargs | {name: given[name] for name in self._wanted}
            action = self._function(observation, **kwargs)
            if self._action_space is not None:
                action = require_action_in(self._action_space, action, self._name, self.step > 0)
            actions.append(action)
        return actions, inputs.memories

    def state_dict(self) -> State:
        if not self.foreign_code or _has_credentials(self._kwargs):
            return {}
        return {"kind": KIND, "name": self._name, "kwargs": self._kwargs}

    @classmethod
    def from_state(cls, state: State, trusted: Container[str]) -> "FunctionPolicy":
        check_trust(trusted, state["name"])
        return cls.imported(state["name"], state["kwargs"])


def _wanted_by(function: Callable[..., Any]) -> list[str]:
    """Which of `info` and `mask` it asks for. A `mask` with a default may be a value of its own."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a built-in has no signature
        return []
    wanted = ["info"] if "info" in parameters else []
    if "mask" in parameters and parameters["mask"].default is inspect.Parameter.empty:
        wanted.append("mask")
    return wanted


def _has_credentials(kwargs: State) -> bool:
    return any(
        is_secret(key, value) or scrub_message(str(value)) != str(value)
        for key, value in flatten(kwargs).items()
    )
