"""Decides whether a command may continue the study that its folder holds, and with what values."""

import json
from dataclasses import replace
from typing import Any

from rlpipe.config import stored_values
from rlpipe.config.origin import Origin
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import ABSENT, flatten
from rlpipe.store.study_folder import StudyFolder
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.spec import Spec, SweepFile

_FIXED = ("seed", "seeds", "rungs", "objective", "racing", "lean_eval", "params")
_BEFORE_THEY_EXISTED = {"racing": False, "lean_eval": False}
_OF_ONE_COMMAND = ("max_seconds",)


def with_stored_values(file: SweepFile, manifest: dict[str, Any]) -> tuple[SweepFile, list[str]]:
    """The file with the study's own value for each key that is not the user's, and warnings."""
    definition = _BEFORE_THEY_EXISTED | manifest["definition"]
    settings = {k: x for k, x in manifest["settings"].items() if k not in _OF_ONE_COMMAND}
    if file.spec.trials is None:  # the default then goes by `max_seconds`
        settings.pop("trials", None)
    stored = flatten(settings) | {
        key: value for key, value in definition.items() if key.partition(".")[0] in _FIXED
    }
    values = file.spec.model_dump(exclude={"params"})
    params = {k: own.model_dump(exclude_defaults=True) for k, own in file.spec.params.items()}
    now = {key: value for key, value in flatten(values).items() if key in stored}
    now |= {f"params.{key}": own for key, own in params.items()}
    before = stored_values.given_before(manifest.get("sweep", manifest), _FIXED)
    kept = stored_values.values_to_keep(now, stored, {*file.given, *before})
    for key, value in kept.items():
        section, _, name = key.partition(".")
        owner = params if section == "params" else values[section] if name else values
        owner[name or key] = value
    # In the stored order, since a parameter's `when` looks at those above it.
    names = dict.fromkeys([*(key.removeprefix("params.") for key in stored), *params])
    values["params"] = {
        name: params[name] for name in names if params.get(name, ABSENT) is not ABSENT
    }
    file = replace(file, spec=Spec.model_validate(values)) if kept else file
    return file, stored_values.describe_kept(kept, now)


def record_origin(plan: Plan, manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest's fields that remember what the user has given, in the base and beside it."""
    own = stored_values.record_origin(Origin(plan.given), manifest.get("sweep", {}))
    return {**stored_values.record_origin(plan.variants.origin, manifest), "sweep": own}


def check_same_study(plan: Plan, folder: StudyFolder) -> None:
    if manifest := folder.read_manifest():
        stored, given = map(_with_todays_keys, (manifest["definition"], plan.definition()))
        if changed := [key for key in stored | given if stored.get(key) != given.get(key)]:
            changes = ", ".join(f"{k} ({stored.get(k)}, now {given.get(k)})" for k in changed)
            raise ConfigError(
                f"The study in {folder.path} has other values for {changes}. "
                "Use those, or start another study with dir=FOLDER."
            )


def _with_todays_keys(definition: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps(_BEFORE_THEY_EXISTED | definition))
    base = {
        key.removeprefix("base."): plain.pop(key) for key in definition if key.startswith("base.")
    }
    # A key that is idle in the base still counts, since a trial may switch it on.
    base = stored_values.without_credentials(stored_values.with_every_key(base))
    return plain | flatten(base, "base.")
