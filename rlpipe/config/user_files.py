"""Reads users' YAML files, as in --config-dir, allowing for the quirks of editors."""

import re
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlpipe.config.limits import MAX_CHARACTERS, check_yaml
from rlpipe.config.schema import DEFAULTS, TEXT_KEYS
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.core.trees import flatten, is_under

_PLAINER = {
    "found character '\\t' that cannot start any token": "use spaces in place of the tab",
    "found character '`' that cannot start any token": "remove the backticks, or quote the value",
}


class UserFiles(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        text, config = read_yaml(path)
        # Hydra looks only at the first lines, and so misses a header below a title or `---`.
        package = re.search(r"^#\s*@package\s+(\S+)", text, re.MULTILINE)
        header = {"package": package[1] if package else None}
        if config_path.startswith("exp/") and header["package"] != "_global_":
            raise ConfigError(f"{path} must begin with the line `# @package _global_`.")
        raw: Any = OmegaConf.to_container(config)
        if header["package"] == "_global_":
            config = OmegaConf.create(_with_empty_sections(raw, DEFAULTS))
        values = flatten(raw)
        # YAML reads the name 1.10 as a number, and `no` as false.
        for key, typed in flatten(yaml.load(text, yaml.BaseLoader) or {}).items():
            if is_under(key, *TEXT_KEYS) and isinstance(values.get(key), int | float):
                OmegaConf.update(config, key, typed)
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, header)


def _with_empty_sections(raw: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Replaces null sections with empty ones, so that they do not erase the defaults."""
    # YAML reads a section whose keys are all commented out as null.
    return {
        key: _with_empty_sections(value or {}, defaults[key])
        if isinstance(defaults.get(key), dict) and isinstance(value, dict | None)
        else value
        for key, value in raw.items()
    }


def read_yaml(path: Path) -> tuple[str, DictConfig]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            check_yaml(path, text := file.read(MAX_CHARACTERS + 1))
        is_mapping = isinstance(yaml.compose(text), yaml.MappingNode | None)
        config = OmegaConf.create(text) if is_mapping else None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = _PLAINER.get(error.problem or "", error.problem)
        if pasted := re.search(r"(^ *|[:-])\xa0", text, re.MULTILINE):  # it looks like a space
            line, problem = text.count("\n", 0, pasted.end()) + 1, "retype its no-break space"
        raise ConfigError(f"{path}, line {line}: {problem}.") from None
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise ConfigError(f"{path}: {scrub(str(error).splitlines()[0])}.") from None
    if not isinstance(config, DictConfig):
        raise ConfigError(f"{path} must hold `key: value` lines.")
    return text, config


def read_plain(path: Path) -> tuple[str, dict[str, Any]]:
    """A YAML file's text, and its content as plain data with any ${...} left unresolved."""
    text, config = read_yaml(path)
    values: Any = OmegaConf.to_container(config)
    return text, values


def read_value(key: str, text: str) -> Any:
    check_yaml(key, text)
    try:
        values: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))
    except (yaml.YAMLError, OmegaConfBaseException):
        raise ConfigError(f"{key}: cannot read the value {scrub(text)}.") from None
    return values["value"]


def resolve(text: str) -> Any:
    """The value of `text`, with interpolations such as ${oc.env:NAME} filled in."""
    try:
        return OmegaConf.create({"value": text}).value
    except OmegaConfBaseException as error:
        raise ConfigError(scrub(str(error).splitlines()[0])) from None


def first_comment(path: Path) -> str:
    comment = re.search(r"^#\s*([^@\s].*)", read_yaml(path)[0], re.MULTILINE)
    return comment[1] if comment else ""
