"""Named phases, each with its own factors on the step sizes of the value, encoder and model."""

from dataclasses import dataclass
from statistics import fmean

from rlpipe.core.protocols import Metrics, State
from rlpipe.extensions.base import Extension, Transition

_MODULES = ("value", "encoder", "model")


@dataclass(kw_only=True)
class Plasticity(Extension):
    """Moves through the phases. One ends after its `steps`, or `patience` episodes with no gain."""

    phases: list[State]
    window: int
    SAVED = ("_index", "_steps", "_returns", "_best", "_stale", "_transitions")

    def __post_init__(self) -> None:
        self._returns: list[float] = []
        self._transitions: list[tuple[int, str]] = []
        self._enter(0)

    def _enter(self, index: int) -> None:
        self._index, self._steps, self._stale = index, 0, 0
        self._best: float | None = None
        self.host.rescale("plasticity", {name: self.phases[index][name] for name in _MODULES})

    def _advance_if(self, count: int, limit: str, episode: int) -> None:
        if count == self.phases[self._index][limit] and self._index + 1 < len(self.phases):
            self._enter(self._index + 1)
            self._transitions.append((episode, self.phases[self._index]["name"]))

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        self._steps += 1
        self._advance_if(self._steps, "steps", self.host.episodes + 1)

    def after_episode(self, total_reward: float) -> None:
        self._returns = [*self._returns, total_reward][-self.window :]
        if len(self._returns) == self.window:
            if self._best is None or fmean(self._returns) > self._best:
                self._best, self._stale = fmean(self._returns), 0
            else:
                self._stale += 1
                self._advance_if(self._stale, "patience", self.host.episodes)

    def gauges(self) -> Metrics:
        return {"plasticity_phase": self._index}

    def report(self) -> State:
        return {"plasticity_phase_transitions": list(map(list, self._transitions))}
