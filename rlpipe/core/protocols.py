"""What the parts of a run expect of each other."""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = dict[str, Array]
State: TypeAlias = dict[str, Any]  # arrays and JSON data only
Action: TypeAlias = int | Array  # an index from 0, or a flat vector in [-1, 1]


class Transition(NamedTuple):
    observation: Array
    action: Action
    reward: float  # the environment's own
    next_observation: Array
    terminated: bool
    truncated: bool


class Batch(NamedTuple):
    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    discount: Array  # the weight of the next observation's value: 0 after termination


class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Actor(Protocol):
    def act(self, observation: Array, rng: np.random.Generator | None) -> Action:
        """Sample an action with `rng`, or take the best one without."""


class ValueActor(Actor, Protocol):
    def values(self, observation: Array, rng: np.random.Generator | None) -> Array:
        """Of each action."""


class Learner(Stateful, Protocol):
    @property
    def actor(self) -> Actor:
        """Acts with the current weights."""

    def update(self, batch: Batch, importance: Array | None = None) -> float:
        """Take one gradient step, with each sample's loss so weighted, and return the loss."""

    def errors(self) -> Array:
        """How far off each sample of the last update was."""

    def sync_target(self) -> None: ...

    def weights(self) -> dict[str, Weights]:
        """A copy of every network's weights, by network. The one that acts is `actor`."""

    def gauges(self) -> dict[str, float]:
        """Current values worth plotting beside the loss."""
