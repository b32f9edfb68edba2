"""Decides whether a command may continue the run that its folder holds."""

import secrets
import time
from pathlib import Path
from typing import Any

from rlpipe.config.build_learner import choose_backend
from rlpipe.config.schema import DEFAULTS, USER_MAPS
from rlpipe.config.settings import Settings
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under
from rlpipe.envs.spaces import Space

# What the learned weights, or the comparison of one evaluation with another, depend on.
_FIXED = (
    *("seed", "backend", "device", "threads", "env", "agent", "replay", "exploration"),
    *("train.warmup_steps", "train.batch_size", "train.frequency", "train.gradient_steps"),
    *("early_stop", "eval.episodes", "eval.deterministic", "eval.env"),
    *("weights.persist", "extensions"),
)
_FIXED_WITH_EARLY_STOP = ("eval.every", "eval.unit")
_FREE = ("env.subprocess", "env.worker_timeout")
_OPEN = (None, "auto")


def new_folder(label: str) -> Path:
    name = "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in label[:60])
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(3)}")


def settle(
    settings: Settings, manifest: dict[str, Any] | None, observations: Space
) -> tuple[Settings, str]:
    """Replaces `seed=null` and `auto`, as the stored run did if there is one. Also says why."""
    config = settings.config
    if manifest:
        left_open = [key for key in ("seed", "backend", "device") if getattr(config, key) in _OPEN]
        settings = settings.replace({key: manifest[key] for key in left_open})
    backend, device, reason = choose_backend(settings.config, observations)
    seed = settings.config.seed
    seed = secrets.randbelow(2**31) if seed is None else seed
    reason = manifest["backendReason"] if manifest else reason
    return settings.replace({"seed": seed, "backend": backend, "device": device}), reason


def fixed_values(settings: Settings) -> dict[str, Any]:
    """Real numbers even where they came from ${oc.env:...}, but never text that did."""
    public = flatten(settings.public)
    off = [f"extensions.{name}" for name, own in settings.config.extensions if not own.enabled]
    return {
        key: public.get(key) if is_under(key, *USER_MAPS) or _has_text(value) else value
        for key, value in flatten(settings.config.model_dump(mode="json")).items()
        if is_under(key, *_FIXED, *_FIXED_WITH_EARLY_STOP) and not is_under(key, *_FREE, *off)
    }


def check_continues(settings: Settings, manifest: dict[str, Any], folder: Path) -> None:
    config, defaults = settings.config, flatten(DEFAULTS)
    # A key that is newer than the run had its default then.
    stored, given = defaults | manifest["fixed"], defaults | fixed_values(settings)
    fixed = _FIXED + _FIXED_WITH_EARLY_STOP * config.early_stop.watches_evaluations
    changed = [key for key in stored | given if is_under(key, *fixed)]
    changes = [
        f"{key} ({_show(stored.get(key))}, now {_show(given.get(key))})"
        for key in changed
        if stored.get(key) != given.get(key)
    ]
    if changes:
        raise ConfigError(
            f"{folder} holds a run with other values for {', '.join(changes)}. "
            "Use those, or another run.dir."
        )
    for unit, limit in vars(config.train.budget).items():
        before = manifest["budget"][unit]
        if limit is not None and (before is None or limit < before):
            raise ConfigError(
                f"train.{unit}={limit} is a smaller budget than the run in {folder} has "
                f"({before or 'no limit'}). A budget can only grow. Or use another run.dir."
            )


def _has_text(value: Any) -> bool:
    return any(map(_has_text, value)) if isinstance(value, list) else isinstance(value, str | dict)


def _show(value: Any) -> str:
    return "null" if value is None else str(value)
