"""Nested dictionaries, seen through dotted keys."""

from typing import Any


def flatten(tree: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Lists are leaves, and an empty dictionary leaves no key."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_under(key: str, *sections: str) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)
