"""Keeps a network able to learn: by phases with their own step sizes, and by resetting it."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rlpipe.core.protocols import Metrics, State, Weights
from rlpipe.extensions.base import Extension, Transition

_MODULES = ("value", "encoder", "model")


@dataclass(kw_only=True)
class Plasticity(Extension):
    """Moves through the phases. One ends after its `steps`, or `patience` episodes with no gain."""

    phases: list[State]
    window: int
    reset_every: int
    reset_share: float
    SAVED = ("_index", "_steps", "_returns", "_best", "_stale", "_transitions")

    def __post_init__(self) -> None:
        self._returns: list[float] = []
        self._transitions: list[tuple[int, str]] = []
        self._enter(0)
        # A resumed run draws the same from its seed, so they need not be saved.
        self._first_weights = self.host.learner.weights() if self.reset_every else {}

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
        # One step late, so that an evaluation or a budget at that multiple gets the trained policy.
        if self.reset_every and step > self.reset_every and (step - 1) % self.reset_every == 0:
            self._reset()

    def _reset(self) -> None:
        """Moves each network toward its first weights, and starts its optimiser again.

        The replay buffer stays (Nikishin et al. 2022). A share is as in D'Oro et al. 2023.
        """
        state = self.host.learner.state_dict()
        for name, first in self._first_weights.items():
            network = state[name]
            for group in ("weights", "target"):
                network[group] = _toward(network[group], first, self.reset_share)
            for group in ("first_moment", "second_moment"):
                network[group] = {key: np.zeros_like(own) for key, own in network[group].items()}
            network["updates"] = 0
        self.host.learner.load_state_dict(state)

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


def _toward(weights: Weights, goal: Weights, share: float) -> Weights:
    return {key: (1 - share) * own + share * goal[key] for key, own in weights.items()}
