"""Makes the users' own objects that a config names by `_target_`."""

import inspect
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gymnasium.error import DependencyNotInstalled
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from rlpipe.config.redaction import escape
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.events import Callback

Base = TypeVar("Base")
_REFUSALS = (InstantiationException, TypeError, ValueError, AssertionError, DependencyNotInstalled)


def create(key: str, spec: dict[str, Any], *arguments: Any) -> Any:
    """Calls the spec's `_target_` with `arguments` and the spec's own. Errors name `key`."""
    try:
        # Escaped twice, since Hydra resolves the whole spec and then each argument again.
        factory = instantiate(escape(escape(spec)), _partial_=True, _convert_="all")
        return factory(*arguments, **_lists_as_tuples(factory))
    except ConfigError:
        raise
    except _REFUSALS as error:
        cause = str(error.__cause__ or error).splitlines()[:2]
        raise ConfigError(f"{key}: cannot create {spec['_target_']}: {' '.join(cause)}") from error


def _lists_as_tuples(factory: partial[Any]) -> dict[str, tuple[Any, ...]]:
    """The given lists whose parameters ask for a tuple, since YAML cannot write one."""
    tuples = {}
    with suppress(ValueError):  # a built-in may have no signature
        for name, parameter in inspect.signature(factory.func).parameters.items():
            wanted, given = str(parameter.annotation).lower(), factory.keywords.get(name)
            if isinstance(given, list) and "tuple" in wanted and "list" not in wanted:
                tuples[name] = tuple(given)
    return tuples


def create_a(base: type[Base], key: str, spec: dict[str, Any], *arguments: Any) -> Base:
    """Creates a plug-in, and refuses it unless it is of that class in `rlpipe.plugins`."""
    made = create(key, spec, *arguments)
    if not isinstance(made, base):
        raise ConfigError(f"{key}: {spec['_target_']} is no rlpipe.plugins.{base.__name__}.")
    return made


def callbacks(config: Config) -> list[Callback]:
    made = []
    for name, spec in config.callbacks.items():
        if spec is not None:
            made.append(create(f"callbacks.{name}", spec))
            if not isinstance(made[-1], Callback):
                raise ConfigError(f"callbacks.{name}: {spec['_target_']} is no rlpipe.Callback.")
    return made


def search_working_folder() -> None:
    """Lets imports find modules in the working folder, as `python -m rlpipe` does anyway."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
