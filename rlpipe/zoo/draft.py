"""An experiment while it is being put together, with what could not be carried over."""

from dataclasses import dataclass, field
from typing import Any

from rlpipe.core.secrets import HIDDEN, is_secret
from rlpipe.core.text import shorten


@dataclass
class Draft:
    groups: dict[str, str] = field(default_factory=dict)  # such as the choice of `agent`
    values: dict[str, Any] = field(default_factory=dict)  # by dotted key
    notes: list[str] = field(default_factory=list)

    def leave_out(self, key: str, value: Any, instead: str = "") -> None:
        """Notes that one of the entry's keys has no equivalent."""
        shown = HIDDEN if is_secret(key, value) else shorten(str(value), 100)
        self.notes.append(f"No equivalent: {key}={shown}. {instead}".strip())
