"""The parameters of a sweep, as Optuna distributions and as config values."""

import json
import math
from collections import Counter
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from rlpipe.config.overrides import respell_key
from rlpipe.config.redaction import hide
from rlpipe.core.fields import Number, Section

if TYPE_CHECKING:
    from optuna import Trial

_EDGE = 0.05  # a value within this share of either end of a range is at its edge


class Parameter(Section):
    low: int | Number | None = None
    high: int | Number | None = None
    log: bool = False
    step: int | Number | None = None
    choices: list[Any] | None = None
    when: dict[str, Any] = {}  # other parameters' choices, under which this one applies
    _public_choices: list[Any] | None = None  # if they differ from `choices`

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is not None:
            if (self.low, self.high, self.step, self.log) != (None, None, None, False):
                raise ValueError("give either choices, or low and high")
            if not self.choices or len(self.labels) < len(self.choices):
                raise ValueError("choices must list each value once")
        elif self.low is None or self.high is None:
            raise ValueError("needs low and high, or choices")
        elif self.low >= self.high:
            raise ValueError("low must be below high")
        elif self.log and self.low <= 0:
            raise ValueError("a log scale must start above 0")
        elif self.step is not None:
            if self.log or self.step <= 0:
                raise ValueError("step must be above 0, and does not go with a log scale")
            steps = (self.high - self.low) / self.step
            if not math.isclose(steps, round(steps)):
                raise ValueError("step must divide the range from low to high")
        return self

    @property
    def labels(self) -> dict[Any, Any]:
        """The choices, keyed by the label that Optuna stores, which must be a scalar."""
        return dict(zip(map(_label, self.public_choices), self.choices or (), strict=True))

    @property
    def public_choices(self) -> list[Any]:
        """The choices as they are stored and shown."""
        return self._public_choices or self.choices or []

    def hiding_credentials(self, key: str) -> "Parameter":
        """A copy for that config key. Choices that differ only in a credential get numbers."""
        hidden, copy = [hide(key, choice) for choice in self.choices or ()], self.model_copy()
        labels = Counter(map(_label, hidden))
        copy._public_choices = [
            choice if labels[_label(choice)] == 1 else f"{_label(choice)} (choice {number})"
            for number, choice in enumerate(hidden, 1)
        ]
        return copy

    def public(self, value: Any) -> Any:
        """One of its values, as that is stored and shown."""
        return self.public_choices[self.choices.index(value)] if self.choices else value

    def has(self, value: Any) -> bool:
        """Whether a trial could be given this value."""
        if self.low is None or self.high is None:
            return value in self.public_choices
        if type(value) not in (int, float) or not self.low <= value <= self.high:
            return False
        steps = (value - self.low) / self.step if self.step else 0
        return math.isclose(steps, round(steps))

    def stored(self, value: Any) -> Any:
        """A value that it `has`, as Optuna stores it."""
        if self.choices:
            return _label(value)
        return int(value) if isinstance(self.low, int) else float(value)

    @property
    def extremes(self) -> list[Any]:
        """The values to validate: every choice, or both ends of the range."""
        return self.choices or [self.low, self.high]

    @property
    def conditions(self) -> dict[str, list[Any]]:
        return {
            respell_key(key): value if isinstance(value, list) else [value]
            for key, value in self.when.items()
        }

    def applies(self, values: dict[str, Any]) -> bool:
        """Whether `when` is satisfied by `values`, those of the parameters listed earlier."""
        conditions = self.conditions.items()
        return all(other in values and values[other] in allowed for other, allowed in conditions)

    def typed(self, kind: type) -> "Parameter":
        """A copy whose bounds and step are of type `kind`, however the file spelt them."""
        bounds = {name: getattr(self, name) for name in ("low", "high", "step")}
        return self.model_copy(update={k: kind(v) for k, v in bounds.items() if v is not None})

    @property
    def count_of_steps(self) -> float:
        """From one end of the range to the other. It is 0 for choices, or if it is continuous."""
        step = self.step or isinstance(self.low, int)
        return (
            (self.high - self.low) / step
            if step and self.low is not None and self.high is not None
            else 0
        )

    def continuous(self) -> "Parameter":
        return self.model_copy(update={"step": None}).typed(float)

    def nearest(self, value: float) -> float:
        """The nearest value on the range's steps."""
        assert self.low is not None
        assert self.high is not None
        step = self.step or 1
        return min(self.low + round((value - self.low) / step) * step, self.high)

    def snapped(self, value: Any) -> Any:
        """The value, or the end of the range that it misses only by rounding."""
        ends = () if self.low is None or self.high is None else (self.low, self.high)
        return next((end for end in ends if math.isclose(end, value)), value)

    def suggest(self, trial: "Trial", key: str) -> Any:
        if self.low is None or self.high is None:
            return self.labels[trial.suggest_categorical(key, list(self.labels))]
        if isinstance(self.low, int):
            step = int(self.step or 1)
            return trial.suggest_int(key, self.low, int(self.high), step=step, log=self.log)
        return trial.suggest_float(key, self.low, self.high, step=self.step, log=self.log)

    def position(self, stored: Any) -> float | str:
        """Where a value lies in the range, from 0 to 1, or which choice it is. None is unused."""
        if self.low is None or self.high is None:
            return repr(stored)
        if stored is None:
            return 0.5
        low, high, at = (math.log(x) if self.log else x for x in (self.low, self.high, stored))
        return float((at - low) / (high - low))

    def edge(self, value: Any) -> str | None:
        """Which end of the range `value` is at, if either."""
        if self.low is None or self.high is None:
            return None
        share = float(self.position(value))
        return "low" if share <= _EDGE else "high" if share >= 1 - _EDGE else None

    def beyond(self, edge: str) -> list[float]:
        """Bounds that would widen the range at that edge, the widest first."""
        assert self.low is not None
        assert self.high is not None
        bound, sign = (self.low, -1) if edge == "low" else (self.high, 1)
        if self.log:
            bounds = [
                bound * factor**sign for factor in ((3,) if isinstance(bound, int) else (10, 3))
            ]
        else:
            bounds = [bound + sign * (self.high - self.low) * share for share in (0.5, 0.1)]
        wider = [round(x) if isinstance(bound, int) else float(f"{x:.3g}") for x in bounds]
        if bound < 1 < wider[-1]:  # as for a discount, whose range must end there
            wider.append(1.0)
        return [x for x in wider if sign * (x - bound) > 0 and (x > 0 or not self.log)]


Space = dict[str, Parameter]


def _label(choice: Any) -> Any:
    return json.dumps(choice) if isinstance(choice, list | dict) else choice


def definition(space: Space, key: str) -> dict[str, Any]:
    """A parameter as its study stores it."""
    stored = space[key].model_dump(exclude_defaults=True)
    if "choices" in stored:
        stored["choices"] = space[key].public_choices
    for other, allowed in stored.get("when", {}).items():
        public = space[respell_key(other)].public
        is_list = isinstance(allowed, list)
        stored["when"][other] = list(map(public, allowed)) if is_list else public(allowed)
    return stored


def suggest(space: Space, trial: "Trial") -> dict[str, Any]:
    """The trial's config values. Asked again, it gives the same ones."""
    values: dict[str, Any] = {}
    for key, parameter in space.items():
        if parameter.applies(values):
            values[key] = parameter.suggest(trial, key)
    return values


def corner(space: Space, end: int) -> dict[str, Any]:
    """Config values with every parameter at its first extreme (`end` 0) or its last (-1)."""
    values: dict[str, Any] = {}
    for key, parameter in space.items():
        if parameter.applies(values):
            values[key] = parameter.extremes[end]
    return values


def values_of(space: Space, stored: dict[str, Any]) -> dict[str, Any]:
    """Config values from the params that Optuna has stored."""
    return {
        key: parameter.labels[stored[key]] if parameter.choices else stored[key]
        for key, parameter in space.items()
        if key in stored
    }
