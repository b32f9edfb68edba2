"""A limit on how many metrics a user's code can name, so that changing names fill no store."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING

from rlpipe.core.text import printable

if TYPE_CHECKING:  # it imports NumPy, which `rlpipe --help` must not wait for
    from rlpipe.core.protocols import Metrics, State

MOST_NAMES = 100
LONGEST_NAME = 200  # characters
_MOST_LISTED = 30

log = logging.getLogger(__name__)


class NameLimit:
    """Admits the `wanted` names, and the first `MOST_NAMES` others that come."""

    def __init__(self, wanted: Collection[str] = (), warning: str | None = None) -> None:
        """`warning` is given once, when a name is first left out."""
        self._wanted, self._warning = wanted, warning
        self._others: dict[str, None] = {}

    def admitted(self, metrics: Metrics) -> Metrics:
        return {name: value for name, value in metrics.items() if self._admits(name)}

    def _admits(self, name: str) -> bool:
        if name in self._others or name in self._wanted:
            return True
        if len(self._others) < MOST_NAMES:
            self._others[name] = None
            return True
        if self._warning:
            log.warning("%s", self._warning)
            self._warning = None
        return False

    def state_dict(self) -> State:
        return {"others": list(self._others)}

    def load_state_dict(self, state: State) -> None:
        self._others = dict.fromkeys(state.get("others", ()))


def list_names(names: Collection[str]) -> str:
    """A sentence that lists the task metrics which were seen."""
    if not names:
        return "No number or boolean was seen in the last step's info."
    return f"Those seen: {first_names(names)}."


def first_names(names: Collection[str]) -> str:
    """The names in order with commas between, or the first few and how many more there are."""
    more = f", and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return printable(", ".join(sorted(names)[:_MOST_LISTED])) + more
