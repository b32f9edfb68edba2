"""Lets a repeated command go on with a run's or study's values, though the defaults have changed.

A value that the user gives, now or when it began, is theirs: if it differs, that is refused.
Every other value is a default or a preset's, and then the stored one stands.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from pydantic import BaseModel

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.agent_keys import ONCE_SHARED, own_keys
from rlpipe.config.origin import Origin
from rlpipe.config.redaction import hide
from rlpipe.config.schema import DEFAULTS, GROUPS, Config
from rlpipe.config.unused_keys import unused
from rlpipe.core.fields import added_keys
from rlpipe.core.secrets import HIDDEN
from rlpipe.core.text import snake_case
from rlpipe.core.trees import ABSENT, flatten, is_under

Values = dict[str, Any]  # by dotted key


def with_todays_keys(stored: Values) -> Values:
    """As `with_every_key`, with defaults for the unused keys, so that those never differ."""
    ignored = unused(with_every_key(stored))
    return with_every_key({key: value for key, value in stored.items() if key not in ignored})


def with_every_key(stored: Values) -> Values:
    """Adds the keys that a stored config left out or is too old for, and drops other agents'."""
    name = str(stored.get("agent.name", "dqn"))
    values = flatten({**DEFAULTS, "agent": own_keys(name)})
    for key, before in _added_keys(Config, "", name).items():
        if f"{key.partition('.')[0]}._target_" in stored:  # such a key is the plug-in's
            del values[key]
        else:
            values[key] = before
    foreign = {f"agent.{key}" for key in ONCE_SHARED.keys() - own_keys(name).keys()}
    parents = {key[:end] for key in stored for end, letter in enumerate(key) if letter == "."}
    values = {key: value for key, value in values.items() if key not in parents}
    return values | {key: value for key, value in stored.items() if key not in foreign}


def without_credentials(values: Values) -> Values:
    """The values as they would be stored today, since earlier releases knew fewer secrets."""
    return {key: hide(key, value) for key, value in values.items()}


def _added_keys(model: type[BaseModel], prefix: str, agent: str) -> Values:
    found = flatten(added_keys(model), prefix)
    for key, field in model.model_fields.items():
        section = ALGORITHMS.get(agent) if prefix + key == "agent" else field.annotation
        if isinstance(section, type) and issubclass(section, BaseModel):
            found |= _added_keys(section, f"{prefix}{key}.", agent)
    return found


def record_origin(origin: Origin | None, manifest: Values) -> Values:
    """The manifest's fields that remember what the user has given."""
    if origin is None:
        return {}
    given = sorted({*origin.given, *manifest.get("given", ())})
    return {"given": given, "experiment": origin.experiment or manifest.get("experiment")}


def given_before(manifest: Values, fixed: Iterable[str]) -> list[str]:
    """The keys that the user gave on earlier occasions. `fixed` are those that cannot change."""
    if "given" in manifest:
        return list(manifest["given"])
    # Version 0.1.0 kept only the command. Leaving out a fixed key cannot be a wish to change it.
    command = manifest.get("provenance", {}).get("command", "")
    typed = map(snake_case, re.findall(r"(?<![^\s'])\+{0,2}([\w.]+)=", command))
    return [key for key in typed if not is_under(key, *fixed)]


def is_same_choice(origin: Origin, now: Values, stored: Values, manifest: Values) -> bool:
    """Whether the user chose the same experiment and groups. If not, no default is to blame."""
    names = origin.given & {f"{group}.name" for group in GROUPS}
    if any(now.get(name) != stored.get(name) for name in names):
        return False
    if "given" in manifest or origin.experiment is None:
        return origin.experiment == manifest.get("experiment", origin.experiment)
    words = re.split(r"[^\w\-]+", manifest.get("provenance", {}).get("command", ""))
    return origin.experiment in (*words, manifest["tracking"]["experiment"])


def values_to_keep(now: Values, stored: Values, given: Collection[str]) -> Values:
    """The stored value, or `ABSENT`, of each key that differs and that the user did not give."""
    return {
        key: value
        for key in now | stored
        if (value := stored.get(key, ABSENT)) != now.get(key, ABSENT)
        and not any(is_under(key, own) or is_under(own, key) for own in given)
        and not any(mark in str(value) for mark in (HIDDEN, "${"))  # only a user writes those
    }


def describe_kept(kept: Values, now: Values) -> list[str]:
    """A warning that names the kept values, or none if there are none."""
    changes = [
        f"{key}={shown(value)} (not {shown(now.get(key, ABSENT))})" for key, value in kept.items()
    ]
    return [f"It keeps the values that it began with: {', '.join(changes)}."] if kept else []


def shown(value: Any) -> str:
    """A config value, for a message."""
    return "unset" if value is ABSENT else "null" if value is None else str(value)
