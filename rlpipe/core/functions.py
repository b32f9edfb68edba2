"""Imports a user's function by name, and checks the keyword arguments that it is to get."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Collection
from typing import Any

from rlpipe.core.errors import ConfigError, suggest


def import_function(name: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ConfigError(f"Cannot import {name}: {error}.") from error
    if not callable(function):
        raise ConfigError(f"{name} is no function.")
    return function


def importable_name(function: object) -> str | None:
    """The `module:name` by which another process can import it. A lambda, for one, has none."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    is_there = module != "__main__" and getattr(sys.modules.get(module), name, None) is function
    return f"{module}:{name}" if is_there else None


def check_call(
    function: Callable[..., Any], name: str, first: str, keywords: Collection[str]
) -> None:
    """Refuses a function that cannot take one argument, described by `first`, and `keywords`."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in has none
        return
    parameters = list(signature.parameters.values())
    known = [own.name for own in parameters[1:] if own.kind != own.VAR_POSITIONAL]
    takes_any = any(own.kind == own.VAR_KEYWORD for own in parameters)
    if not takes_any and (unknown := [key for key in keywords if key not in known]):
        hint = suggest(unknown[0], known) if known else f"It takes only {first}."
        raise ConfigError(f"trainer.kwargs.{unknown[0]}: {name} has no such parameter. {hint}")
    try:
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        raise ConfigError(
            f"{name} cannot be called with {first}: {error}. Any further parameter needs a "
            "default, or in a run a value in trainer.kwargs."
        ) from None
