"""Nested dictionaries, seen through dotted keys."""

from typing import Any

ABSENT: Any = object()  # the value of a key that is not there


def flatten(tree: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """A nested dictionary as one with dotted keys. Lists are leaves; empty dictionaries vanish."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_under(key: str, *sections: str) -> bool:
    """Whether the dotted `key` is one of `sections`, or inside one."""
    while key not in sections:
        key, dot, _ = key.rpartition(".")
        if not dot:
            return False
    return True


def put(tree: dict[str, Any], key: str, value: Any) -> None:
    """Sets a dotted key, or removes it if `value` is `ABSENT`."""
    *sections, leaf = key.split(".")
    for section in sections:
        if not isinstance(tree.get(section), dict):
            if value is ABSENT:
                return
            tree[section] = {}
        tree = tree[section]
    if value is ABSENT:
        tree.pop(leaf, None)
    else:
        tree[leaf] = value
