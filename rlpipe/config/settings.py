"""A validated config, together with the form of it that is safe to store."""

import copy
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.agent_keys import fill_in_agent_defaults
from rlpipe.config.origin import Origin
from rlpipe.config.schema import Config
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.config.unused_keys import unused
from rlpipe.config.validate import validate
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import (
    HIDDEN,
    is_secret,
    is_secret_argument,
    is_secret_name,
    remember,
    scrub,
    secret_placeholders,
)
from rlpipe.core.trees import ABSENT, flatten, is_under, put

_TELL_RUNS_APART = ("trainer", "agent", "replay", "exploration", "env", "train", "extensions")
_TRIVIAL = ("train.log_frequency", "train.max_seconds", "train.steps", "train.episodes")
_TOO_LONG = ("trainer.command", "trainer.folder", "trainer.return_tag", "trainer.policy_file")
_FROM_ENVIRONMENT = "oc.env"
_ADDRESSES = ("dir", "id")  # run.dir and env.id: messages have to name them


@dataclass(frozen=True)
class Settings:
    config: Config
    public: dict[str, Any]  # resolved, except for ${oc.env:...} and credentials
    typed: tuple[str, ...] = ()  # the keys that the command line set
    origin: Origin | None = None  # None counts every value as the user's own
    _source: Any = field(default=None, repr=False)  # as composed, with nothing resolved or hidden

    @classmethod
    def of(
        cls, composed: DictConfig, typed: Sequence[str] = (), origin: Origin | None = None
    ) -> "Settings":
        fill_in_agent_defaults(composed)
        try:
            resolved: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise ConfigError(f"{error.full_key}: {scrub(str(error).splitlines()[0])}") from None
        raw = OmegaConf.to_container(composed)
        redaction = _Redaction(raw)
        config = validate(resolved, redaction.apply("", raw, resolved))
        public = redaction.apply("", raw, config.model_dump(mode="json"))
        mentioned = [name for name, section in config.extensions if section.enabled is not None]
        if isinstance(public["extensions"], dict):
            public["extensions"] = {name: public["extensions"][name] for name in mentioned}
        return cls(config, public, tuple(typed), origin, raw)

    def with_values(self, values: dict[str, Any]) -> "Settings":
        """These settings with other values, by dotted key, and validated again."""
        source = copy.deepcopy(self._source)
        for key, value in values.items():
            put(source, key, value)
        return Settings.of(OmegaConf.create(source), self.typed, self.origin)

    def replace(self, values: dict[str, Any]) -> "Settings":
        """A quick copy with other plain values, one section deep at most. They are not checked."""
        config, public = self.config, copy.deepcopy(self.public)
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            owner = getattr(config, section) if section else config
            if getattr(owner, name) != value:
                changed = owner.model_copy(update={name: value})
                config = config.model_copy(update={section: changed}) if section else changed
                (public[section] if section else public)[name] = escape(value)
        return replace(self, config=config, public=public)

    def run_name(self) -> str:
        """A name for MLflow: what was typed about learning, or the experiment, and the seed."""
        values, changes = flatten(self.public), []
        for key in self.typed:
            value = values.get(key, values.get(f"{key}.name"))
            if (
                value is not None
                and is_under(key, *_TELL_RUNS_APART)
                and key not in (*_TRIVIAL, *_TOO_LONG)
            ):
                changes.append(f"{key.rpartition('.')[2]}={value}".replace(" ", ""))
        if "extensions" in self.typed:
            changes += self.config.extensions.on
        label = "-".join(changes) or self.config.tracking.experiment or "rlpipe"
        return f"{label[:200]}-seed{self.config.seed}"

    @property
    def given(self) -> frozenset[str]:
        """The keys that the user is known to have set."""
        return self.origin.given if self.origin else frozenset()

    def in_use(self) -> dict[str, Any]:
        """`public`, without the keys that play no part in this run. It is what a run stores."""
        tree = copy.deepcopy(self.public)
        for key in unused(flatten(self.config.model_dump(mode="json"))):
            put(tree, key, ABSENT)
        for section in lacked_by(self.config.trainer.name):  # or an empty one would stay
            put(tree, section, ABSENT)
        return tree

    def to_yaml(self) -> str:
        return OmegaConf.to_yaml(self.in_use())


def escape(value: Any) -> Any:
    """Keeps text from being interpolated a second time."""
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _remember_variables(raw: str) -> None:
    """Remembers the value of each ${oc.env:...}, unless it is a folder, as $HOME is."""
    for name in re.findall(r"oc\.env:\s*(\w+)", raw):
        if not os.path.isdir(value := os.environ.get(name, "")):  # noqa: PTH112
            remember(value)


class _Redaction:
    """Hides secrets, and leaves a value from ${oc.env:...} as that text."""

    def __init__(self, raw: Any) -> None:
        self._private_names = {_FROM_ENVIRONMENT}
        command = flatten(raw).get("trainer.command")
        words = map(str, command) if isinstance(command, list) else ()
        self._passed_as_secrets = secret_placeholders(" ".join(words))
        # A value that refers to a private one is private too, however long the chain.
        while self._find_private(raw, ()):
            pass

    def _find_private(self, raw: Any, path: tuple[str, ...]) -> bool:
        if isinstance(raw, dict | list):
            items = raw.items() if isinstance(raw, dict) else enumerate(raw)
            return any(self._find_private(item, (*path, str(key))) for key, item in items)
        is_private = self._refers_to_private(raw) or is_secret_name(path[-1])
        if is_private and not self._private_names.issuperset(path):
            self._private_names.update(path)
            return True
        return False

    def _refers_to_private(self, raw: Any) -> bool:
        references = re.findall(r"(?<!\\)\$\{\s*([\w.\-]+)", raw) if isinstance(raw, str) else []
        return any({name, name.rpartition(".")[2]} & self._private_names for name in references)

    def apply(self, key: str, raw: Any, value: Any) -> Any:
        if self._refers_to_private(raw):
            if key not in _ADDRESSES:
                remember(str(value) if is_secret(key, value) else value)
            if key == "command":  # a script may print a variable without the rest of its word
                _remember_variables(raw)
            return scrub(raw)
        if isinstance(value, dict):
            inner = raw if isinstance(raw, dict) else {}
            return {k: self.apply(str(k), inner.get(k), item) for k, item in value.items()}
        if isinstance(value, list):
            items = raw if isinstance(raw, list) else [None] * len(value)
            keys = [
                "secret" if is_secret_argument(before, word) else key
                for before, word in zip([None, *value], value, strict=False)
            ]
            return [self.apply(*own) for own in zip(keys, items, value, strict=True)]
        if is_secret("secret" if key in self._passed_as_secrets else key, value):
            remember(str(value))
            return HIDDEN
        return escape(scrub(value)) if isinstance(value, str) else value
