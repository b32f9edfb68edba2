"""Decides whether a command may continue the run that its folder holds, and with what values."""

import secrets
import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlpipe.config import stored_values, unused_keys
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.origin import Origin
from rlpipe.config.schema import USER_MAPS, Config
from rlpipe.config.settings import Settings
from rlpipe.config.stored_values import shown
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.config.user_files import read_plain
from rlpipe.config.wrappers import NORMALIZER_WARNING, with_own_normalizer
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under
from rlpipe.runner.assembly.backend import torch_device
from rlpipe.store.run_folder import RunFolder

# What the learned weights, or the comparison of one evaluation with another, depend on.
FIXED = (
    *("seed", "backend", "device", "threads", "env", "trainer", "agent", "replay", "exploration"),
    *("train.warmup_steps", "train.batch_size", "train.frequency", "train.gradient_steps"),
    *("early_stop", "eval.episodes", "eval.deterministic", "eval.env"),
    *("eval.metric", "eval.goal", "weights.init", "weights.persist", "extensions", "schedules"),
)
_FIXED_WITH_EARLY_STOP = ("eval.every", "eval.unit")
_FREE = ("env.subprocess", "env.processes", "env.single_instance", "env.worker_timeout")
_RESOLVED = ("seed", "backend", "device")  # the manifest has what `null` or `auto` became
# These are about one command, so leaving them out never brings back an earlier value.
_NEVER_KEPT = ("run", "tracking", "publish", "callbacks", "gate.baseline", "train.max_seconds")
_NO_GPU = "It began on a GPU, and there is none here. Any training on the CPU makes it inexact."


def new_folder(label: str) -> Path:
    name = "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in label[:60])
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(3)}")


def resume_command(config: Config, folder: Path) -> str:
    trust = " --trust-code" if foreign_code(config) else ""
    return f"python -m rlpipe resume {shlex.quote(str(folder))}{trust}"


def resolve_values(
    settings: Settings, manifest: dict[str, Any] | None, folder: RunFolder
) -> tuple[Settings, list[str]]:
    """The values that the run really uses, and the warnings to give if it does go on."""
    if not manifest:
        resolved = with_own_normalizer(settings)
        warnings = [] if resolved is settings else [NORMALIZER_WARNING]
    elif "envTraits" not in manifest:  # an old run keeps a NormalizeObservation that it began with
        resolved, warnings = _with_stored_values(settings, manifest, folder)
    else:
        resolved, warnings = _with_stored_values(with_own_normalizer(settings), manifest, folder)
        resolved = with_own_normalizer(resolved)  # again, since `with_values` undoes it
    return _with_seed(resolved), warnings


def _with_stored_values(
    settings: Settings, manifest: dict[str, Any], folder: RunFolder
) -> tuple[Settings, list[str]]:
    """Takes from the stored run its defaults, and what `seed=null` and `auto` became.

    It also returns the warnings to give if the run does go on.
    """
    warnings: list[str] = []
    if settings.origin and folder.config.exists():
        with suppress(ConfigError):  # `check_continues` then names what differs
            settings, warnings = _with_earlier_defaults(settings, settings.origin, manifest, folder)
    left_open = [key for key in _RESOLVED if getattr(settings.config, key) in (None, "auto")]
    is_asked_for = settings.config.device == "cuda" and "device" in settings.given
    settings = settings.replace({key: manifest[key] for key in left_open})
    if settings.config.device == "cuda" and not is_asked_for and torch_device("auto") == "cpu":
        settings, warnings = settings.replace({"device": "cpu"}), [*warnings, _NO_GPU]
    return settings, warnings


def has_left_its_gpu(config: Config, folder: RunFolder) -> bool:
    """Whether the run began on a GPU and is now on a CPU, which rounds differently."""
    began_on = (folder.read_manifest() or {}).get("fixed", {}).get("device")
    return (began_on, config.device) == ("cuda", "cpu")


def _with_earlier_defaults(
    settings: Settings, origin: Origin, manifest: dict[str, Any], folder: RunFolder
) -> tuple[Settings, list[str]]:
    trees = settings.public, read_plain(folder.config)[1]
    now = stored_values.with_every_key(flatten(trees[0]))
    stored = stored_values.with_todays_keys(flatten(trees[1]))
    is_whole = "callbacks" in trees[1]  # the file's last key
    if not (is_whole and stored_values.is_same_choice(origin, now, stored, manifest)):
        return settings, []
    given = {*origin.given, *stored_values.given_before(manifest, FIXED), *_RESOLVED, *_NEVER_KEPT}
    given |= {*lacked_by(settings.config.trainer.name)}
    if not (kept := stored_values.values_to_keep(now, stored, {*given, *unused_keys.idle(stored)})):
        return settings, []
    earlier = settings.with_values(kept)
    if not {*foreign_code(earlier.config)} <= {*foreign_code(settings.config)}:
        return settings, []  # a folder's own config never makes `train` import anything
    return earlier, stored_values.describe_kept(kept, now)


def _with_seed(settings: Settings) -> Settings:
    """Draws a seed in place of `seed=null`."""
    seed = secrets.randbelow(2**31) if settings.config.seed is None else settings.config.seed
    return settings.replace({"seed": seed})


def fixed_values(settings: Settings) -> dict[str, Any]:
    """The values that a run cannot change, in a form that is safe to store.

    A number from ${oc.env:...} is given as the number. Text, which may be a secret, is not.
    """
    public = flatten(settings.public)
    values = settings.config.flat()
    off = [f"extensions.{name}" for name, own in settings.config.extensions if not own.enabled]
    off += unused_keys.inapplicable(values)
    return {
        key: public.get(key) if is_under(key, *USER_MAPS) or _has_text(value) else value
        for key, value in values.items()
        if is_under(key, *FIXED, *_FIXED_WITH_EARLY_STOP) and not is_under(key, *_FREE, *off)
    }


def check_continues(settings: Settings, manifest: dict[str, Any], folder: Path) -> None:
    """Refuses values that would change what the stored run learns, and a smaller budget."""
    config = settings.config
    both = map(stored_values.with_todays_keys, (manifest["fixed"], fixed_values(settings)))
    stored, given = map(stored_values.without_credentials, both)
    stored["device"] = "cpu" if config.device == "cpu" else manifest["device"]  # it may leave a GPU
    fixed = FIXED + (_FIXED_WITH_EARLY_STOP if config.early_stop.watches_evaluations else ())
    changed = [key for key in stored | given if is_under(key, *fixed)]
    changes = [
        f"{key} ({shown(stored.get(key))}, now {shown(given.get(key))})"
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
