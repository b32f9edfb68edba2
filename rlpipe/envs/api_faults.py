"""Finds the line of an environment or a wrapper that breaks Gymnasium's API."""

import inspect
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlpipe.envs.beneath import layers
from rlpipe.envs.make import Env

_RETURNS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}
_NOT_THE_USERS = (Path(__file__).parents[1], Path(gym.__file__).parent)


def api_fault(env: Env) -> str | None:
    """What to change, and where. Each layer is tried by itself, so that the right one is named."""
    for layer in reversed(list(layers(env))):
        try:
            inspect.signature(type(layer).reset).bind(layer, seed=0, options=None)
        except TypeError:
            return (
                f"{method_of(layer, 'reset')} must take `seed` and `options`: "
                "write `def reset(self, *, seed=None, options=None)`."
            )
        try:
            fault = _misshapen(layer, "reset", layer.reset(seed=0, options=None))
            fault = fault or _misshapen(layer, "step", layer.step(layer.action_space.sample()))
        except (Exception, SystemExit):  # a fault, but not of the API
            return None
        if fault:
            return fault
    return None


def raised_at(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(map(Path(f.filename).is_relative_to, _NOT_THE_USERS))]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}{place}"


def _misshapen(layer: Env, name: str, returned: Any) -> str | None:
    wanted = _RETURNS[name]
    if not isinstance(returned, tuple | list):
        found = f"one {type(returned).__name__}"
    elif len(returned) != len(wanted):
        found = f"{len(returned)} values"
    elif not isinstance(returned[-1], dict):
        found = f"an info of type {type(returned[-1]).__name__}, which is no dict"
    else:
        return None
    return f"{method_of(layer, name)} returns {found}. It must return `{', '.join(wanted)}`."


def method_of(layer: Env, name: str) -> str:
    """A method by its name, file and line."""
    method, place = getattr(type(layer), name), ""
    with suppress(OSError, TypeError):  # a class from a notebook has no file
        place = f" ({inspect.getfile(method)}, line {inspect.getsourcelines(method)[1]})"
    return f"{type(layer).__name__}.{name}{place}"
