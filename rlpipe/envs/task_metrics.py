"""Task metrics: one number for each episode, from the `info` of its steps."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rlpipe.core.metric_names import LONGEST_NAME, MOST_NAMES
from rlpipe.core.protocols import Info, Metrics, State

# One step's values by name. There are several if a wrapper made the step out of several.
StepValues: TypeAlias = dict[str, list[float]]
TOO_MANY_NAMES = (
    f"info has more than {MOST_NAMES} different numbers, so the others are not logged. "
    "To keep one in any case, name it in env.metrics."
)
_COMBINE: dict[str, Callable[[float, float], float]] = {
    "last": lambda so_far, value: value,
    "sum": float.__add__,
    "mean": float.__add__,
    # A NaN stays, where Python's `min` and `max` would drop some.
    "min": lambda so_far, value: so_far if so_far <= value or so_far != so_far else value,
    "max": lambda so_far, value: so_far if so_far >= value or so_far != so_far else value,
}


class MetricPlan(NamedTuple):
    """What a config says about task metrics."""

    reductions: Mapping[str, str] = {}  # `env.metrics`
    wanted: Collection[str] = ()  # every name that the config uses
    bars: Mapping[str, tuple[float | None, float | None]] = {}  # each required min and max


def as_number(value: Any) -> float | None:
    """A number or a boolean as a float. Anything else gives None."""
    if type(value) is float:
        return value
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if not isinstance(value, Real | np.bool_) or isinstance(value, np.timedelta64):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.nan


def numbers_in(info: Info) -> Metrics:
    """The numbers and booleans at the top level of an `info`."""
    named = (pair for pair in (info or {}).items() if isinstance(pair[0], str))
    found = ((name, as_number(value)) for name, value in named if 0 < len(name) <= LONGEST_NAME)
    return {name: number for name, number in found if number is not None}


def values_in(info: Info, names: Collection[str]) -> StepValues:
    """The values of these names. One that is no number is NaN, or a sum would leave it out."""
    found = {}
    for name in names if info else ():
        if (value := info.get(name)) is not None:
            is_lone = isinstance(value, np.ndarray) and value.size == 1
            number = as_number(value.item() if is_lone else value)
            found[name] = [math.nan if number is None else number]
    return found


class Tally:
    """Reduces the names in `env.metrics` over one episode. A step without a name is left out."""

    def __init__(self, reductions: Mapping[str, str]) -> None:
        self.reductions = reductions
        self._values: Metrics = {}
        self._counts = dict.fromkeys(reductions, 0)

    def add(self, step: StepValues) -> None:
        for name in self.reductions:
            for value in step.get(name, ()):
                self._add(name, value)

    def _add(self, name: str, value: float) -> None:
        if name in self._values:
            value = _COMBINE[self.reductions[name]](self._values[name], value)
        self._values[name] = value
        self._counts[name] += 1

    def totals(self) -> Metrics:
        return {
            name: value / self._counts[name] if self.reductions[name] == "mean" else value
            for name, value in self._values.items()
        }

    def state_dict(self) -> State:
        return {"values": dict(self._values), "counts": dict(self._counts)}

    def load_state_dict(self, state: State) -> None:
        self._values, self._counts = dict(state["values"]), dict(state["counts"])
