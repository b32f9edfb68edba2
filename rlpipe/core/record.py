"""A JSON document as Python code would read it."""

from typing import Any

from rlpipe.core.text import snake_case

_BY_CONFIG_KEY = ("params", "atEdge")


class Record(dict[str, Any]):
    """A dictionary with snake_case keys, which can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no {name}, only {', '.join(self)}.")
        return self[name]


def as_record(value: Any) -> Any:
    if isinstance(value, dict):
        return Record(
            (snake_case(key), own if key in _BY_CONFIG_KEY else as_record(own))
            for key, own in value.items()
        )
    return [as_record(item) for item in value] if isinstance(value, list) else value
