"""Which of a config's values the user gave, as opposed to rlpipe's defaults and presets."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rlpipe.config.overrides import lines
from rlpipe.config.schema import DEFAULTS, GROUPS
from rlpipe.core.trees import flatten

PACKAGED = Path(str(files("rlpipe.conf")))
_NOT_THE_USERS = ("main", "rlpipe", "hydra", "schema")  # Hydra's names for those files' providers


class Origin(NamedTuple):
    given: frozenset[str]  # the keys, or whole sections, that the user set
    experiment: str | None = None  # the one chosen with +exp


def origin_of(
    loader: ConfigLoaderImpl,
    composed: DictConfig,
    overrides: Sequence[Override],
    typed: Sequence[str],
) -> Origin:
    """`composed` is the result of the `overrides`, and `typed` is the keys of the user's own."""
    choices: Any = OmegaConf.to_container(composed.hydra.runtime.choices)
    keys = list(typed)
    if not is_all_packaged(composed, overrides):  # or there is no need to look
        keys += _keys_in_users_files(loader, overrides)
    return Origin(frozenset(own for key in keys for own in _keys_for(key)), choices.get("exp"))


def is_all_packaged(composed: DictConfig, overrides: Sequence[Override]) -> bool:
    """Whether every file that the `overrides` chose is one of rlpipe's own."""
    choices: Any = OmegaConf.to_container(composed.hydra.runtime.choices)
    chosen = list(choices.items())
    for override in overrides:  # Hydra's `choices` leave out lists, as in +extensions=[a,b]
        group, names = override.key_or_group, override.value()
        if "." not in group and isinstance(names, list):
            chosen += [(group, name) for name in names]
    return all(
        (PACKAGED / group / f"{name}.yaml").is_file()
        for group, name in chosen
        if name and not group.startswith("hydra")
    )


def _keys_in_users_files(loader: ConfigLoaderImpl, overrides: Sequence[Override]) -> Iterator[str]:
    for entry in loader.compute_defaults_list("config", lines(overrides), RunMode.RUN).defaults:
        file = entry.config_path and loader.repository.load_config(entry.config_path)
        if file and file.provider not in _NOT_THE_USERS:
            values: Any = OmegaConf.to_container(file.config)
            yield from flatten(values, f"{entry.package}." if entry.package else "")
            yield from (getattr(item, "group", "").lstrip("/") for item in file.defaults_list or ())


def _keys_for(key: str) -> list[str]:
    """Choosing from a group gives only the choice itself, and not the defaults that it brings."""
    if key == "extensions":
        return [f"extensions.{name}.enabled" for name in DEFAULTS["extensions"]]
    if key.startswith("hydra") or key in ("", "exp"):
        return []
    return [f"{key}.name" if key in GROUPS else key]
