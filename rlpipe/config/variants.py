"""Many configs that differ from one base in a few values, without composing each anew."""

import copy
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.auto_choice import ShapeOf, with_agent_chosen
from rlpipe.config.coherence import refuse_what_the_agent_lacks, refuse_what_the_trainer_lacks
from rlpipe.config.compose import Composer
from rlpipe.config.overrides import key_of
from rlpipe.config.redaction import escape
from rlpipe.config.schema import GROUPS
from rlpipe.config.script_keys import forget_default_env
from rlpipe.config.settings import Settings
from rlpipe.config.trainer_keys import BUILTIN
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import is_under, put

# In a sweep's base these are about the study, and not about a run of its winner.
_OF_THE_STUDY = (("run", "dir"), ("run", "name"), ("train", "max_seconds"))


class Variants:
    def __init__(
        self,
        base: Sequence[str],
        typed: Sequence[str],
        config_dir: str | Path | None,
        shape_of: ShapeOf,
    ) -> None:
        """`typed` is those of the `base` overrides that are the user's own."""
        self._base, self._shape_of = tuple(base), shape_of
        self._composer = Composer(config_dir)
        self._composed = cache(self._composer.job)
        self.is_group = self._composer.is_group
        self.origin = self._composer.origin(base, typed)
        self.stored_values: dict[str, Any] = {}  # what a continued study keeps of its first base

    def settings(self, values: dict[str, Any]) -> Settings:
        """The base with `values` on top. A key may name a group, such as `agent` or `exp`."""
        groups = {key: value for key, value in values.items() if self.is_group(key)}
        kept = [line for line in self._base if key_of(line) not in groups]
        chosen = [f"{'' if key in GROUPS else '+'}{key}={value}" for key, value in groups.items()]
        composed: DictConfig = copy.deepcopy(self._composed((*kept, *chosen)))
        if self.stored_values and "exp" not in groups:
            tree: Any = OmegaConf.to_container(composed)
            for key, value in self.stored_values.items():
                if not is_under(key, *groups):
                    put(tree, key, value)
            composed = OmegaConf.create(tree)
        for key in [key for key in values if key not in groups]:
            try:
                OmegaConf.update(composed, key, escape(values[key]), force_add=True)
            except (OmegaConfBaseException, ValueError):
                raise ConfigError(f"{key} cannot be set to {values[key]}.") from None
        given = self.origin.given | values.keys()
        forget_default_env(composed, given)
        settings = Settings.of(composed)
        refuse_what_the_trainer_lacks(settings.config, self.origin._replace(given=given))
        settings = with_agent_chosen(settings, self._shape_of, {*given, *self.stored_values})
        refuse_what_the_agent_lacks(settings.config)
        return settings

    def experiment_file(self, values: dict[str, Any], title: str) -> str:
        """An experiment file for these values: its groups, and what differs from them."""
        public = self.settings(values).in_use()
        choices = {group: public[group]["name"] for group in GROUPS if group in public}
        if choices["trainer"] == BUILTIN:
            del choices["trainer"]
        # Another trainer is left out, since it is not valid without keys of its own.
        chosen = [f"{group}={name}" for group, name in choices.items() if group != "trainer"]
        plain = Settings.of(self._composer.job(chosen)).public
        own = _difference(public, plain)
        own.pop("seed", None)
        if choices.get("trainer") == "script":  # which has no default environment
            own.setdefault("env", {})["id"] = public["env"]["id"]
        for section, key in _OF_THE_STUDY:
            own.get(section, {}).pop(key, None)
        # Otherwise all sweeps' winners would share one MLflow experiment, named after the file.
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
