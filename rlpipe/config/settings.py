"""A validated config, together with the form of it that is safe to store."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.agent_keys import fill_in_agent_defaults
from rlpipe.config.limits import check_interpolations
from rlpipe.config.origin import Origin
from rlpipe.config.redaction import Redaction, escape
from rlpipe.config.schema import Config
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.config.unused_keys import unused
from rlpipe.config.validate import validate
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.core.trees import ABSENT, is_under, put

_WAS_NOT_STORED = "holds a credential, which was not stored. Pass it again."


@dataclass(frozen=True)
class Settings:
    config: Config
    public: dict[str, Any]  # resolved, except for ${oc.env:...} and credentials
    typed: tuple[str, ...] = ()  # the keys that the command line set
    origin: Origin | None = None  # None counts every value as the user's own
    _source: Any = field(default=None, repr=False)  # as composed, with nothing resolved or hidden
    _lacking: frozenset[str] = frozenset()  # the keys that hold `***` where a credential was
    auto: dict[str, Any] | None = None  # what `agent=auto` chose, and why

    @classmethod
    def of(
        cls, composed: DictConfig, typed: Sequence[str] = (), origin: Origin | None = None
    ) -> "Settings":
        check_interpolations(_unresolved(composed))
        fill_in_agent_defaults(composed)
        try:
            resolved: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise ConfigError(f"{error.full_key}: {scrub(str(error).splitlines()[0])}") from None
        redaction = Redaction(raw := _unresolved(composed))
        config = validate(resolved, redaction.apply("", raw, resolved))
        public = redaction.apply("", raw, config.model_dump(mode="json"))
        mentioned = [name for name, section in config.extensions if section.enabled is not None]
        if isinstance(public["extensions"], dict):
            public["extensions"] = {name: public["extensions"][name] for name in mentioned}
        return cls(config, public, tuple(typed), origin, raw, frozenset(redaction.lacking))

    def with_values(self, values: dict[str, Any]) -> "Settings":
        """These settings with other values, by dotted key, and validated again."""
        source = copy.deepcopy(self._source)
        for key, value in values.items():
            put(source, key, value)
        changed = Settings.of(OmegaConf.create(source), self.typed, self.origin)
        return replace(changed, auto=self.auto)

    def replace(self, values: dict[str, Any]) -> "Settings":
        """A quick copy with other plain values, one section deep at most.

        They are not validated, and a later `with_values` drops them.
        """
        config, public = self.config, copy.deepcopy(self.public)
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            owner = getattr(config, section) if section else config
            if getattr(owner, name) != value:
                changed = owner.model_copy(update={name: value})
                config = config.model_copy(update={section: changed}) if section else changed
                (public[section] if section else public)[name] = escape(value)
        return replace(self, config=config, public=public)

    def require_credentials(self, *sections: str) -> None:
        """Refuses a config that rlpipe wrote, if those sections need what it left out."""
        for key in sorted(self._lacking):
            if is_under(key, *sections):
                raise ConfigError(f"{key.removesuffix('.secret')} {_WAS_NOT_STORED}")

    @property
    def given(self) -> frozenset[str]:
        """The keys that the user is known to have set."""
        return self.origin.given if self.origin else frozenset()

    def in_use(self) -> dict[str, Any]:
        """`public`, without the keys that play no part in this run. It is what a run stores."""
        tree = copy.deepcopy(self.public)
        for key in unused(self.config.flat()):
            put(tree, key, ABSENT)
        for section in lacked_by(self.config.trainer.name):  # or an empty one would stay
            put(tree, section, ABSENT)
        return tree

    def to_yaml(self) -> str:
        return OmegaConf.to_yaml(self.in_use())


def _unresolved(composed: DictConfig) -> Any:
    return OmegaConf.to_container(composed)
