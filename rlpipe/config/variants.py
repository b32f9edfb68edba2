"""Many configs that differ from one base in a few values, without composing each anew."""

import copy
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.coherence import refuse_what_the_agent_lacks
from rlpipe.config.compose import Composer
from rlpipe.config.settings import Settings, escape
from rlpipe.config.validate import GROUPS
from rlpipe.core.errors import ConfigError
from rlpipe.core.text import snake_case

# In a sweep's base these are about the study, and not about a run of its winner.
_OF_THE_STUDY = (("run", "dir"), ("run", "name"), ("train", "max_seconds"))


class Variants:
    def __init__(self, base: Sequence[str], config_dir: str | Path | None) -> None:
        self._base = tuple(base)
        self._composer = Composer(config_dir)
        self._composed = cache(self._composer.job)
        self.is_group = self._composer.is_group

    def settings(self, values: dict[str, Any]) -> Settings:
        """The base with `values` on top. A key may name a group, such as `agent` or `exp`."""
        groups = {key: value for key, value in values.items() if self.is_group(key)}
        kept = [
            line for line in self._base if snake_case(line).lstrip("+").split("=")[0] not in groups
        ]
        chosen = [f"{'' if key in GROUPS else '+'}{key}={value}" for key, value in groups.items()]
        composed: DictConfig = copy.deepcopy(self._composed((*kept, *chosen)))
        for key in [key for key in values if key not in groups]:
            try:
                OmegaConf.update(composed, key, escape(values[key]), force_add=True)
            except (OmegaConfBaseException, ValueError):
                raise ConfigError(f"{key} cannot be set to {values[key]}.") from None
        settings = Settings.of(composed)
        refuse_what_the_agent_lacks(settings.config)
        return settings

    def experiment_file(self, values: dict[str, Any], title: str) -> str:
        """An experiment that needs no other file: its groups, and what differs from them."""
        public = self.settings(values).public
        choices = {group: public[group]["name"] for group in GROUPS}
        plain = Settings.of(self._composed(tuple(f"{k}={v}" for k, v in choices.items()))).public
        own = _difference(public, plain)
        own.pop("seed", None)
        for section, key in _OF_THE_STUDY:
            own.get(section, {}).pop(key, None)
        # Or the winners of all sweeps would share one, named after the file.
        own.setdefault("tracking", {})["experiment"] = public["tracking"]["experiment"]
        defaults = [{f"override /{group}": choice} for group, choice in choices.items()]
        tree = {"defaults": defaults, **{key: value for key, value in own.items() if value != {}}}
        return f"# @package _global_\n# {title}\n{OmegaConf.to_yaml(tree)}"


def _difference(tree: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _difference(value, other[key])
        if isinstance(value, dict) and isinstance(other.get(key), dict)
        else value
        for key, value in tree.items()
        if key not in other or value != other[key]
    }
