"""The config that a run folder holds, with overrides on top."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.origin import Origin
from rlpipe.config.schema import DEFAULTS, GROUPS
from rlpipe.config.settings import Settings
from rlpipe.config.stored_values import with_every_key
from rlpipe.config.user_files import read_plain
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import HIDDEN, scrub
from rlpipe.core.trees import ABSENT, flatten, put


def stored_settings(path: Path, overrides: Sequence[Override]) -> Settings:
    """A run's own config, with `overrides` on top."""
    setup_globals()
    _, tree = read_plain(path)
    old = flatten(tree)
    new = with_every_key(old)
    for key in old.keys() ^ new.keys():
        put(tree, key, new.get(key, ABSENT))
    empty_sections: Any = {**DEFAULTS, "agent": {}}  # which dotted keys cannot bring
    stored = OmegaConf.merge(empty_sections, tree)
    assert isinstance(stored, DictConfig)
    for override in overrides:
        key = override.key_or_group
        if key in (*GROUPS, "exp") or override.is_delete():
            raise ConfigError(
                f"{override.input_line}: a stored run takes only key=value overrides."
            )
        try:
            OmegaConf.update(stored, key, override.value(), force_add=True)
        except (OmegaConfBaseException, ValueError):
            raise ConfigError(f"{scrub(str(override.input_line))} does not fit {key}.") from None
    if HIDDEN in (stored.tracking.get("uri") or ""):
        stored.tracking.uri = None  # MLFLOW_TRACKING_URI may have the credentials
    return Settings.of(stored, origin=Origin(frozenset(o.key_or_group for o in overrides)))
