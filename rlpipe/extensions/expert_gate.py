"""Holds back what learns only noise: a module by its step size, and an input by its weights."""

import math
from dataclasses import dataclass

import numpy as np

from rlpipe.core.protocols import Array, Metrics, State
from rlpipe.extensions.base import Extension, Transition
from rlpipe.extensions.world_model import WorldModel

_COOLING = 0.9  # what is left, each period, of the heat that a recovery added
_FIRST_LAYER = "0.weight"  # it has a column for each input


def progress(moments: list[tuple[Array, Array]]) -> float:
    """How fast a module learns: the log of the share of its squared gradient that is not noise.

    `moments` are Adam's two for each weight. The squared gradient is what a step gains to first
    order (Graves et al. 2017). As a share, it compares across modules of any size and loss.
    """
    signal = sum(float(np.square(first).sum()) for first, _ in moments)
    return math.log(signal / (sum(float(second.sum()) for _, second in moments) or 1) + 1e-6)


def shrunk(weights: Array, share: float) -> Array:
    """Shortens each column by `share` of the columns' root-mean-square length, but not below 0.

    This is the step of a group lasso (Feng and Simon 2017). Only training makes a column grow back.
    """
    lengths = np.linalg.norm(weights, axis=0)
    left = np.maximum(lengths - share * np.sqrt(np.square(lengths).mean()), 0)
    shorter: Array = weights * (left / np.where(lengths > 0, lengths, 1))
    return shorter


@dataclass(kw_only=True)
class ExpertGate(Extension):
    model: WorldModel | None
    every: int
    temperature: float
    min_entropy: float
    shrink_inputs: float
    ADDED = ("_has_updated", "_input_counts")
    SAVED = ("_heat", "_weights", "_sums", "_entropy_sum", "_rounds", "_recoveries", *ADDED)

    def __post_init__(self) -> None:
        self._names = list(self._moments())
        self._weights = [1 / len(self._names)] * len(self._names)
        self._sums = [0.0] * len(self._names)
        self._heat, self._entropy_sum = 1.0, 0.0
        self._rounds = self._recoveries = 0
        self._has_updated = False  # since the last shrinking
        self._input_counts: Metrics = {}

    def _moments(self) -> dict[str, list[tuple[Array, Array]]]:
        learners = [self.host.learner, *(self.model.members if self.model else ())]
        found: dict[str, list[tuple[Array, Array]]] = {"value": [], "encoder": [], "model": []}
        for index, learner in enumerate(learners):
            state = learner.state_dict()
            for network, last in learner.last_layers().items():
                part = state[network]
                for name, first in part["first_moment"].items():
                    module = "model" if index else "value" if name in last else "encoder"
                    found[module].append((first, part["second_moment"][name]))
        return {module: moments for module, moments in found.items() if moments}

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        self._has_updated |= updates > 0
        if step > self.host.warmup_steps and step % self.every == 0:
            self.share(np.array([progress(own) for own in self._moments().values()]))
            if self.shrink_inputs and self._has_updated:
                self._shrink_inputs()

    def _shrink_inputs(self) -> None:
        """A lowered step size shrinks them less, since they then grow back more slowly."""
        pace = min(self.host.step_size_share * self.host.factor("encoder"), 1)
        state = self.host.learner.state_dict()
        observed = state["actor"]["weights"][_FIRST_LAYER].shape[1]  # a critic's actions follow
        for network in self.host.learner.last_layers():
            if (layer := state[network]["weights"].get(_FIRST_LAYER)) is not None:
                layer[:, :observed] = shrunk(layer[:, :observed], pace * self.shrink_inputs)
        self.host.learner.load_state_dict(state)
        is_heard = state["actor"]["weights"][_FIRST_LAYER].any(axis=0)
        self._has_updated, self._input_counts = False, {"inputs_heard": int(is_heard.sum())}

    def share(self, progresses: Array) -> None:
        """Sets each module's step size by its progress. If one takes nearly all, it starts over."""
        odds, count = (
            np.exp((progresses - progresses.max()) / self.temperature / self._heat),
            len(progresses),
        )
        weights, self._heat = odds / odds.sum(), 1 + (self._heat - 1) * _COOLING
        if _entropy(weights) < self.min_entropy * math.log(count):
            weights, self._heat = np.full(count, 1 / count), 2 * self._heat
            self._recoveries += 1
        self._weights, self._sums = weights.tolist(), (self._sums + weights).tolist()
        self._entropy_sum += _entropy(weights)
        self._rounds += 1
        self.host.rescale("expert_gate", self._named((count * weights).tolist()))

    def _named(self, values: list[float]) -> dict[str, float]:
        return dict(zip(self._names, values, strict=True))

    def gauges(self) -> Metrics:
        values = self._named(self._weights) | self._input_counts
        return {f"expert_{name}": value for name, value in values.items()}

    def report(self) -> State:
        rounds = self._rounds
        return {
            "expert_avg_weights": self._named([s / rounds for s in self._sums]) if rounds else None,
            "expert_final_weights": self._named(self._weights),
            "expert_avg_entropy": self._entropy_sum / rounds if rounds else None,
            "expert_collapse_recoveries": self._recoveries,
        }


def _entropy(weights: Array) -> float:
    return float(-np.log(weights**weights).sum())
