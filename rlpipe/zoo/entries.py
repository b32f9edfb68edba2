"""Finds an environment's entry in one of RL Zoo's files."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from rlpipe.config.user_files import read_plain
from rlpipe.core.errors import ConfigError

_ATARI, _DEFAULT = "atari", "default"  # the entries that stand for many environments
_ATARI_ID = re.compile(r"ALE/.*|\w+NoFrameskip-v\d+")
_MODULES = {"MiniGrid-": "minigrid", "NoFrameskip-": "ale_py"}  # which register such ids


class Entry(NamedTuple):
    name: str  # in the file
    env_id: str  # as `env.id` takes it
    values: dict[str, Any]
    notes: list[str]


def find(path: Path, env_id: str) -> Entry:
    """The environment's own entry, or that of another version, or the one for all of its kind."""
    if path.suffix.lower() == ".py":
        raise ConfigError(f"{path} is Python, which rlpipe does not run. Give a YAML file.")
    entries = {str(name): values for name, values in read_plain(path)[1].items()}
    module, _, typed = env_id.rpartition(":")
    wanted = _respelt(typed, gym.registry) or _respelt(typed, entries) or typed
    if wanted.lower() in (_ATARI, _DEFAULT):
        raise ConfigError(
            f"The entry {wanted} is for many environments. Name one of them, such as "
            f"{'ALE/Pong-v5' if wanted.lower() == _ATARI else 'Taxi-v4'}."
        )
    module = module or next((own for part, own in _MODULES.items() if part in wanted), "")
    exists = bool(module) or wanted in gym.registry or bool(_ATARI_ID.fullmatch(wanted))
    kind = _respelt(_ATARI if _ATARI_ID.fullmatch(wanted) else _DEFAULT, entries)
    own = _respelt(wanted, entries)
    name = own or (exists and (_newest(wanted, entries) or kind))
    if not name:
        raise _unknown(path, wanted, entries.keys() - {_ATARI, _DEFAULT})
    if not isinstance(entries[name], dict):
        raise ConfigError(f"{path}: {name} must hold `key: value` lines, indented below it.")
    notes = [] if own else [f"The file has no {wanted}, so this is its entry `{name}`."]
    if not module and not _ATARI_ID.fullmatch(wanted):
        wanted = _runnable(wanted, notes)
    values = {str(key).lower(): value for key, value in entries[name].items()}
    if len(values) < len(entries[name]):
        raise ConfigError(f"{path}: {name} has a key twice, in two spellings.")
    return Entry(name, f"{module}:{wanted}" if module else wanted, values, notes)


def is_atari(env_id: str) -> bool:
    return bool(_ATARI_ID.fullmatch(env_id.rpartition(":")[2]))


def _respelt(name: str, names: Iterable[str]) -> str | None:
    alike = [own for own in names if own.lower() == name.lower()]
    return name if name in alike else next(iter(alike), None)


def _newest(env_id: str, names: Iterable[str]) -> str | None:
    """The highest version of that environment among the `names`."""
    pattern = re.compile(re.escape(re.sub(r"-v\d+$", "", env_id)) + r"-v(\d+)")
    versions = {int(found[1]): name for name in names if (found := pattern.fullmatch(name))}
    return versions[max(versions)] if versions else None


def _runnable(env_id: str, notes: list[str]) -> str:
    """The id, or the newest version if Gymnasium has retired this one."""
    # A retired id stays registered, with a function that only raises.
    makeable = [name for name, spec in gym.registry.items() if isinstance(spec.entry_point, str)]
    if env_id in makeable:
        return env_id
    if newest := _newest(env_id, makeable):
        notes.append(f"Gymnasium no longer has {env_id}, so this trains on {newest}.")
        return newest
    notes.append(f"Gymnasium has no {env_id}. Write env.id as MODULE:{env_id}, to import yours.")
    return env_id


def _unknown(path: Path, env_id: str, names: set[str]) -> ConfigError:
    by_folded = {name.lower(): name for name in names}
    near = [by_folded[own] for own in difflib.get_close_matches(env_id.lower(), by_folded, 5, 0.5)]
    hint = f"Near it are {', '.join(near)}." if near else f"It has {', '.join(sorted(names)[:20])}."
    return ConfigError(f"{path} has no entry for {env_id}. {hint if names else ''}".strip())
