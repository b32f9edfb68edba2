"""Turns a dictionary of values, as Python code gives them, into command-line overrides."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rlpipe.config.limits import check_values
from rlpipe.config.overrides import quoted
from rlpipe.config.schema import GROUPS, USER_MAPS
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import is_under

Overrides = Mapping[str, Any] | Sequence[str]
_BARE_WORD = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_][\w\-./:]*", re.ASCII | re.IGNORECASE)


def as_lines(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        check_values("The dict of overrides", overrides)
        return list(_lines(overrides, ""))
    if isinstance(overrides, str) or not all(isinstance(line, str) for line in overrides):
        raise ConfigError(
            "Overrides are a dict, or a list of strings such as ['+exp=cartpole_dqn']."
        )
    return list(overrides)


def _lines(values: Mapping[str, Any], section: str) -> Iterator[str]:
    for name, value in values.items():
        key = f"{section}{name}".lstrip("+")
        if isinstance(value, Mapping) and value:
            yield from _lines(value, f"{key}.")
        elif (group := key.removesuffix(".name")) in GROUPS and isinstance(value, str):
            yield f"{group}={_written(key, value)}"
        elif key in ("exp", "extensions"):
            yield f"+{key}={_written(key, value)}"
        else:  # two pluses set a key whether or not it exists. A mistyped one is refused later
            is_free = is_under(key, *USER_MAPS, *GROUPS) or str(name).startswith("+")
            yield f"{'++' if is_free else ''}{key}={_written(key, value)}"


def _written(key: str, value: Any) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, type) and value.__module__ != "__main__":  # as `trainer.kwargs` takes it
        value = f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        return value if _BARE_WORD.fullmatch(value) else quoted(value)
    if value is None or isinstance(value, bool | int | float):
        return "null" if value is None else str(value).lower()
    if isinstance(value, list | tuple | range):
        return f"[{','.join(_written(key, item) for item in value)}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{name}:{_written(key, item)}' for name, item in value.items())}}}"
    raise ConfigError(
        f"{key}: a {type(value).__name__} cannot be stored in a config. Use numbers, text, lists "
        "and dicts. An environment can get other objects from a function passed as env."
    )
