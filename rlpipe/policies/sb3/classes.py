"""Names SB3's and users' classes by their import paths, so that no pickle is needed."""

import pkgutil
from collections.abc import Container
from typing import Any

from torch import nn

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import check_trust

_LIBRARIES = ("torch.nn.", "stable_baselines3.", "sb3_contrib.")
_CLASS = "$class"


def name_classes(value: Any) -> Any:
    """Arguments as JSON data. It raises `TypeError` for an object that has no import path."""
    if isinstance(value, type) and "<" not in value.__qualname__:
        return {_CLASS: f"{value.__module__}:{value.__qualname__}"}
    if isinstance(value, dict):
        return {key: name_classes(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [name_classes(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{value!r:.80} is neither data nor a class that can be imported")


def foreign_classes(named: Any) -> list[str]:
    """The classes in what `name_classes` gave that are neither torch's nor SB3's."""
    if isinstance(named, dict) and _CLASS in named:
        return [] if named[_CLASS].startswith(_LIBRARIES) else [named[_CLASS]]
    parts = named.values() if isinstance(named, dict) else named if isinstance(named, list) else ()
    return [name for part in parts for name in foreign_classes(part)]


def import_classes(named: Any, trusted: Container[str]) -> Any:
    """The inverse of `name_classes`."""
    if isinstance(named, list):
        return [import_classes(item, trusted) for item in named]
    if not isinstance(named, dict):
        return named
    if _CLASS not in named:
        return {key: import_classes(own, trusted) for key, own in named.items()}
    check_trust(trusted, *foreign_classes(named))
    try:
        found = pkgutil.resolve_name(named[_CLASS])
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"The policy needs {named[_CLASS]}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        check_trust(trusted, named[_CLASS])  # a library's path can lead to anything that it imports
    return found
