"""The name that a run has in MLflow."""

import json
import zlib
from typing import Any

from rlpipe.config.schema import GROUPS
from rlpipe.config.settings import Settings
from rlpipe.core.secrets import HIDDEN
from rlpipe.core.text import short_value, shorten
from rlpipe.core.trees import flatten, is_under

_LEARNING = ("trainer", "agent", "replay", "exploration", "env", "train", "extensions")
_BUDGET = ("train.steps", "train.episodes")
_NO_BEARING = (
    *("run", "tracking", "checkpoint", "publish", "hydra", "exp", "seed", "threads"),
    *("eval.video", "train.log_frequency", "train.max_seconds"),
)
_TOO_LONG = ("trainer.command", "trainer.folder", "trainer.return_tag", "trainer.policy_file")
_VISIBLE = 20  # letters that fit MLflow's narrowest column of names
_LONGEST = 80

Amounts = dict[str, int | None]  # of steps and of episodes


def name_to_store(settings: Settings, manifest: dict[str, Any], budget: Amounts) -> dict[str, Any]:
    """The run's `name`, and whether it is the user's own. `manifest` is empty for a new run."""
    stored = manifest.get("tracking", {})
    if own := settings.config.run.name:
        return {"name": own, "isOwnName": True}
    if "name" not in stored:
        return {"name": run_name(settings), "isOwnName": False}
    if stored.get("isOwnName", True):  # an older release's may be
        return {"name": stored["name"], "isOwnName": True}
    return {"name": _with_budget(stored["name"], manifest["budget"], budget), "isOwnName": False}


def run_name(settings: Settings) -> str:
    """What was typed about learning, latest first, or else the experiment, and the seed.

    A table shows only the start of a name. If that does not say all that was typed, a checksum of
    the config goes in front, so that runs which differ begin differently.
    """
    config, values = settings.config, flatten(settings.public)
    values |= {group: values.get(f"{group}.name") for group in GROUPS}
    typed = [key for key in reversed(settings.typed) if not is_under(key, *_NO_BEARING)]
    keys = [k for k in typed if k in values and is_under(k, *_LEARNING) and k not in _TOO_LONG]
    keys = [key for key in keys if values[key] != HIDDEN]
    keys[1:] = sorted(keys[1:], key=lambda key: key not in _BUDGET)
    words = [f"{_short_key(key)}={short_value(values[key])}" for key in keys]
    if "extensions" in typed:
        words += config.extensions.on
    preset = settings.origin and settings.origin.experiment
    if preset and preset != config.tracking.experiment:
        words.append(preset)

    first, *rest = words or [config.tracking.experiment or "rlpipe"]
    parts = [shorten(first, _LONGEST // 2), f"seed{config.seed}", *rest]
    is_cut = rest or (words and len(first) > _VISIBLE)
    if is_cut or {*typed} - {*keys, "extensions"} or any(_is_rounded(values[k]) for k in keys):
        parts.insert(0, _checksum(settings.public))
    while len("-".join(parts)) > _LONGEST:
        parts.pop()
    return "-".join(parts)


def _with_budget(name: str, before: Amounts, now: Amounts) -> str:
    """The name of a run that has been extended, with its new `steps` or `episodes`."""
    for unit, amount in now.items():
        old, new = f"-{unit}={before[unit]}-", f"-{unit}={amount}-"
        if amount and old != new and new not in (padded := f"-{name}-"):
            name = (padded.replace(old, new, 1) if old in padded else new + padded[1:])[1:-1]
    return name


def _short_key(key: str) -> str:
    """The key's last part, and an extension's name too, since all of them have `enabled`."""
    return key.partition(".")[2] if is_under(key, "extensions") else key.rpartition(".")[2]


def _is_rounded(value: object) -> bool:
    return isinstance(value, float) and float(short_value(value)) != value


def _checksum(public: dict[str, Any]) -> str:
    bearing = {key: value for key, value in public.items() if key not in ("run", "tracking")}
    return f"{zlib.crc32(json.dumps(bearing, default=str).encode()):08x}"[:4]
