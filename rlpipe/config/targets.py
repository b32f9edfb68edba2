"""Users' own code, named in a config."""

import re
import sys
from pathlib import Path
from typing import Any, TypeVar

from gymnasium.error import DependencyNotInstalled
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from rlpipe.config.schema import Config
from rlpipe.config.settings import escape
from rlpipe.core.errors import ConfigError

Base = TypeVar("Base")
_REFUSALS = (InstantiationException, TypeError, ValueError, AssertionError, DependencyNotInstalled)
_GYMNASIUM_WRAPPER = re.compile(r"gymnasium\.wrappers\.[A-Z]\w*")


def create(key: str, spec: dict[str, Any], *arguments: Any) -> Any:
    try:
        # Escaped twice, since Hydra resolves the whole spec and then each argument again.
        factory = instantiate(escape(escape(spec)), _partial_=True, _convert_="all")
        return factory(*arguments)
    except ConfigError:
        raise
    except _REFUSALS as error:
        cause = str(error.__cause__ or error).splitlines()[:2]
        raise ConfigError(f"{key}: cannot create {spec['_target_']}: {' '.join(cause)}") from error


def create_a(base: type[Base], name: str, key: str, spec: dict[str, Any], *arguments: Any) -> Base:
    """`name` is what `rlpipe.plugins` calls the `base` class."""
    made = create(key, spec, *arguments)
    if not isinstance(made, base):
        raise ConfigError(f"{key}: {spec['_target_']} is no rlpipe.plugins.{name}.")
    return made


def foreign_code(config: Config, training: bool = True) -> list[str]:
    """What the config would import from outside rlpipe and Gymnasium, to train or to play."""
    agent, explores = config.agent, training or not config.eval.deterministic
    specs: list[Any] = [config.env.wrappers, config.eval.env.wrappers, agent.network, agent.plug_in]
    specs += [explores and config.exploration.plug_in]
    specs += [config.callbacks, config.replay.plug_in] if training else []
    names = [name for name in _targets(specs) if not _GYMNASIUM_WRAPPER.fullmatch(name)]
    return [config.env.id, *names] if ":" in config.env.id else names


def search_working_folder() -> None:
    """`python -m rlpipe` finds modules there, so the `rlpipe` command should too."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _targets(node: Any) -> list[str]:
    if isinstance(node, dict):
        own = [str(node["_target_"])] if "_target_" in node else []
        return own + _targets(list(node.values()))
    return [name for item in node for name in _targets(item)] if isinstance(node, list) else []
