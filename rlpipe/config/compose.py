"""Composes configs with Hydra, without its global state, so that it works inside any program."""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.agent_keys import HYDRAS_AGENT_SECTION
from rlpipe.config.auto_choice import ShapeOf, with_agent_chosen
from rlpipe.config.coherence import refuse_what_the_agent_lacks, refuse_what_the_trainer_lacks
from rlpipe.config.origin import PACKAGED, Origin, is_all_packaged, origin_of
from rlpipe.config.overrides import lines, parse
from rlpipe.config.redaction import escape
from rlpipe.config.schema import DEFAULTS, GROUPS, USER_MAPS
from rlpipe.config.script_keys import forget_default_env
from rlpipe.config.settings import Settings
from rlpipe.config.user_files import UserFiles, first_comment
from rlpipe.config.validate import KEYS, unknown_key
from rlpipe.core.errors import ConfigError, install_extra, suggest
from rlpipe.core.secrets import scrub
from rlpipe.core.trees import flatten, is_under

# Hydra copies every node many times, so the extensions' defaults are left to the schema.
_BASE = {**DEFAULTS, "agent": HYDRAS_AGENT_SECTION, "extensions": {}}
_CHOOSING = "An experiment file chooses with `- override /GROUP: NAME` under `defaults:`."
_HYDRAS_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir", "hydra.job.chdir")
_PLAIN_KEYS = ("seed", "device", "backend", "threads")
_merged_files: dict[tuple[str, ...], bytes] = {}  # by the overrides that chose them


class Composer:
    def __init__(self, config_dir: str | Path | None = None) -> None:
        setup_globals()
        if "rlpipe_schema.yaml" not in (store := ConfigStore.instance()).repo:
            store.store("rlpipe_schema", _BASE, provider="rlpipe")
        search_path = create_config_search_path("pkg://rlpipe.conf")
        self.config_dir = Path(config_dir).expanduser().resolve() if config_dir else None
        if self.config_dir:
            if not self.config_dir.is_dir():
                raise ConfigError(f"--config-dir: {config_dir} is not a folder.")
            if self.config_dir.name == "exp" and not (self.config_dir / "exp").is_dir():
                raise ConfigError(
                    f"--config-dir is the folder above exp: {Path(config_dir or '').parent}"
                )
            SourcesRegistry.instance().register(UserFiles)
            after = SearchPathQuery(provider="main")
            search_path.append("command-line", f"user://{self.config_dir}", after)
        self.loader = ConfigLoaderImpl(search_path)
        self.is_group = cache(lambda key: bool(self.loader.get_group_options(key)))

    def compose(self, overrides: Sequence[Override], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The composed tree, with Hydra's own node, and not yet validated."""
        for override in overrides:
            self._check_key(override)
        if len(chosen := lines([o for o in overrides if o.key_or_group == "exp"])) > 1:
            raise ConfigError(
                f"{' '.join(chosen)}: choose one experiment, or run each with -m +exp=a,b."
            )
        with self._explained(overrides):
            composed = self.loader.load_configuration("config", lines(overrides), mode)
        self._refuse_shadowed_files(overrides, mode)
        return composed

    def _compose_job(self, overrides: Sequence[Override]) -> DictConfig:
        """`compose`, for a caller that needs only the choices from Hydra's own node.

        Merging the files takes longer than a small run, so a process does that once for each
        choice among rlpipe's own. Users' files may change, and are read each time.
        """
        if self.config_dir or any(override.is_hydra_override() for override in overrides):
            return self.compose(overrides)
        chosen = [o for o in overrides if self._is_choice(o)]
        values = [o for o in overrides if not self._is_choice(o)]
        for override in values:
            self._check_key(override)
        if (key := tuple(lines(chosen))) in _merged_files:
            composed: DictConfig = pickle.loads(_merged_files[key])  # far quicker than a deep copy
        elif is_all_packaged(composed := self.compose(chosen), chosen):
            _merged_files[key] = pickle.dumps(composed)
        with self._explained(overrides):
            self.loader._apply_overrides_to_config(values, composed)
        return composed

    def _is_choice(self, override: Override) -> bool:
        key = override.key_or_group
        if "." in key or key in _PLAIN_KEYS or isinstance(override.value(), dict):
            return False
        return key in GROUPS or self.is_group(key)  # which is slow: it searches every package

    def settings(self, overrides: Sequence[str]) -> Settings:
        composed = self._compose_job(parsed := parse(overrides))
        hydra = composed.hydra
        if hydra.runtime.choices["hydra/launcher"] != "basic" or hydra.sweeper.get("params"):
            raise ConfigError("Hydra's launchers and hydra.sweeper.params need -m.")
        return self._settings(composed, parsed)

    def job_settings(self, overrides: Sequence[str]) -> Settings:
        """The settings of one job of a multirun, which unlike a lone run may name a launcher."""
        return self._settings(self._compose_job(parsed := parse(overrides)), parsed)

    def _settings(self, composed: DictConfig, overrides: Sequence[Override]) -> Settings:
        origin = origin_of(self.loader, composed, overrides, _keys(overrides))
        forget_default_env(job := _job_of(composed), origin.given)
        return Settings.of(job, _keys(overrides), origin)

    def origin(self, overrides: Sequence[str], typed: Sequence[str]) -> Origin:
        """What the user gave, if of the `overrides` only those in `typed` are theirs."""
        parsed = parse(overrides)
        return origin_of(self.loader, self._compose_job(parsed), parsed, _keys(parse(typed)))

    def job(self, overrides: Sequence[str]) -> DictConfig:
        """The composed tree without Hydra's own node, and not yet validated."""
        return _job_of(self._compose_job(parse(overrides)))

    def show(
        self, overrides: Sequence[str], part: str, package: str | None, shape_of: ShapeOf
    ) -> str:
        """What Hydra's `--cfg` prints: the config as a run would store it."""
        composed = self.compose(parsed := parse(overrides))
        tree: dict[str, Any] = {}
        if part != "job":
            tree["hydra"] = OmegaConf.to_container(composed.hydra)
        settings = self._settings(composed, parsed)
        refuse_what_the_trainer_lacks(settings.config, settings.origin)
        settings = with_agent_chosen(settings, shape_of)
        refuse_what_the_agent_lacks(settings.config)
        if part != "hydra":
            tree |= settings.in_use()
        for name in package.split(".") if package else ():
            if not isinstance(tree, dict) or name not in tree:
                if part != "hydra" and package in (values := flatten(settings.public)):
                    return str(values[package])  # it plays no part, but was asked for by name
                raise unknown_key(str(package))
            tree = tree[name]
        return OmegaConf.to_yaml(tree).rstrip() if isinstance(tree, dict | list) else str(tree)

    def catalogue(self) -> Iterator[tuple[str, str]]:
        """The override for each file that users choose from, and that file's first comment."""
        for group, prefix in (("exp", "+"), ("agent", ""), ("trainer", ""), ("extensions", "+")):
            for name in self.loader.get_group_options(group):
                paths = [folder / group / f"{name}.yaml" for folder in self._folders()]
                comments = [first_comment(path) for path in paths if path.is_file()]
                yield f"{prefix}{group}={name}", comments[0] if comments else ""

    def _folders(self) -> Iterator[Path]:
        """The folders that Hydra searches: rlpipe's own, --config-dir, and those of packages."""
        for source in self.loader.get_sources():
            if source.scheme() == "pkg" and source.available():
                yield Path(str(files(source.path)))
            elif source.scheme() in ("file", "user"):
                yield Path(source.path)

    def _check_key(self, override: Override) -> None:
        key = override.key_or_group
        if key == "exp" and not (override.is_add() or override.is_delete()):
            raise ConfigError(f"An experiment is added with a plus: +{override.input_line}")
        if key == "extensions" and not (override.is_add() or override.is_delete()):
            raise ConfigError(f"Extensions are added with a plus: +{override.input_line}")
        if key in GROUPS and (
            override.is_add() or override.is_delete() or override.value() is None
        ):
            raise ConfigError(f"{override.input_line}: a run has one {key}. Write {key}=NAME.")
        if (group := key.removesuffix(".name")) in GROUPS and key != group:
            # The name alone would leave the other choice's defaults in place.
            raise ConfigError(f"{override.input_line}: write {group}={override.value()}.")
        if key in _HYDRAS_FOLDERS:
            raise ConfigError(f"{key} has no effect. Choose the run's folder with run.dir.")
        if override.is_hydra_override() or override.is_add() or override.is_force_add():
            return  # may be a user's own group. An added key is checked with the rest, later
        # A plug-in's own keys are in its group's file, so Hydra has to look.
        is_known = is_under(key, *USER_MAPS, *GROUPS) or any(
            is_under(known, key) or is_under(key, known) for known in KEYS
        )
        if not is_known and not self.is_group(key):
            raise unknown_key(key)

    def _refuse_shadowed_files(self, overrides: Sequence[Override], mode: RunMode) -> None:
        if not self.config_dir:
            return
        # Not by Hydra's `choices`, which leave out lists and the files that another includes.
        used = self.loader.compute_defaults_list("config", lines(overrides), mode).defaults
        for path in (str(entry.config_path) for entry in used if not entry.primary):
            name = f"{path.removesuffix('.yaml')}.yaml"
            own, packaged = self.config_dir / name, PACKAGED / name
            if own.is_file() and packaged.is_file() and not packaged.samefile(own):
                raise ConfigError(
                    f"{own} is shadowed by rlpipe's packaged {name}, which Hydra would use "
                    "in its place. Rename yours."
                )

    @contextmanager
    def _explained(self, overrides: Sequence[Override]) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            raise self._missing(str(error.missing_cfg_file)) from None
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            if isinstance(error, ConfigError):
                raise
            cause = str(error) or str(error.__cause__)
            for override in overrides:
                if cause.startswith(f"Could not override '{override.key_or_group}'"):
                    if not is_under(override.key_or_group, *USER_MAPS):
                        raise unknown_key(override.key_or_group) from None
                    cause = f"A new key needs a plus in front: +{override.input_line}"
                if cause.startswith("Could not append") and f"'{override.key_or_group}'" in cause:
                    cause = f"{override.key_or_group} exists already, so leave out the plus."
            if "defaults list" in cause or cause.startswith("Multiple values"):
                cause = f"{cause.splitlines()[0].partition('. ')[0]}. {_CHOOSING}"
            raise ConfigError(scrub(" ".join(cause.split("\n\n")[0].split()))) from None

    def _missing(self, name: str) -> ConfigError:
        for suffix in (".yml", ".YML", ".YAML"):
            if self.config_dir and (own := self.config_dir / f"{name}{suffix}").is_file():
                return ConfigError(
                    f"Hydra reads only .yaml files, with that ending in lower case. Rename {own}."
                )
        group, _, choice = name.rpartition("/")
        if group.removeprefix("exp/") in GROUPS and group not in GROUPS:
            return ConfigError(f"There is no {name}. {_CHOOSING}")
        if group.startswith("exp/"):  # a path in place of a name
            group, choice = "exp", name.removeprefix("exp/")
        options = self.loader.get_group_options(group)
        hint = suggest(choice, options) if options else ""
        if group == "exp":
            hint += " Your own go in DIR/exp/NAME.yaml, with --config-dir DIR."
        if group == "hydra/launcher" and choice.startswith(("joblib", "submitit")):
            hint = hint if len(options) > 1 else install_extra("launchers")
        return ConfigError(f"There is no {group or 'config'} called {choice}. {hint}".strip())


def _keys(overrides: Sequence[Override]) -> list[str]:
    return list(dict.fromkeys(override.key_or_group for override in overrides))


def _job_of(composed: DictConfig) -> DictConfig:
    """Takes Hydra's node out of `composed`, and names the MLflow experiment if it has no name."""
    with open_dict(composed):
        experiment = composed.pop("hydra").runtime.choices.get("exp")
    raw: Any = OmegaConf.to_container(composed)
    if flatten(raw).get("tracking.experiment", "") is None:
        named = experiment if isinstance(experiment, str) else "rlpipe"
        composed.tracking.experiment = escape(os.environ.get("MLFLOW_EXPERIMENT_NAME")) or named
    return composed
