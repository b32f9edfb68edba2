"""The config that a run folder holds, with overrides on top."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.schema import DEFAULTS
from rlpipe.config.settings import Settings
from rlpipe.config.user_files import read_yaml
from rlpipe.config.validate import GROUPS
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import HIDDEN, scrub
from rlpipe.core.trees import flatten, is_under


def stored_settings(path: Path, overrides: Sequence[Override]) -> Settings:
    """A run's own config with `overrides` on top. Keys newer than the run take their defaults."""
    setup_globals()
    stored = OmegaConf.merge(DEFAULTS, read_yaml(path)[1])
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
    return Settings.of(stored)


def require_credentials(settings: Settings, *sections: str) -> None:
    for key, value in flatten(settings.config.model_dump(mode="json")).items():
        if is_under(key, *sections) and HIDDEN in str(value):
            raise ConfigError(f"{key} holds a credential, which was not stored. Pass it again.")
