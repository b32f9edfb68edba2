"""Values that change as training goes on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

CURVES: dict[str, Callable[[float, float, float], float]] = {
    "linear": lambda start, end, done: start + (end - start) * done,
    "cosine": lambda start, end, done: end + (start - end) * (1 + math.cos(math.pi * done)) / 2,
    "exponential": lambda start, end, done: start * math.pow(end / start, done),
}


def multiples(period: int, steps: range) -> range:
    """Those of some steps in a row whose number is a multiple of `period`."""
    return steps[-steps.start % period :: period]


@dataclass(frozen=True)
class Schedule:
    """Goes from `start` to `end` in `length` steps or episodes, then stays there."""

    curve: str
    start: float
    end: float
    length: int
    unit: str = "step"

    @property
    def final(self) -> float:
        return self.start if self.curve == "constant" else self.end

    def at_each(self, steps: int, count: int, episodes: int) -> list[float]:
        """The values for `count` steps in a row."""
        if self.curve == "constant":
            return [self.start] * count
        if self.unit != "step":
            return [self.at(steps, episodes)] * count
        if steps >= self.length:
            return [self.end] * count
        return [self.at(step, episodes) for step in range(steps, steps + count)]

    def at(self, steps: int, episodes: int) -> float:
        position = steps if self.unit == "step" else episodes
        if position >= self.length or self.curve == "constant":
            return self.final
        return CURVES[self.curve](self.start, self.end, position / self.length)
