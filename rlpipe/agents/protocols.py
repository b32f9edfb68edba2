"""What an agent expects of an algorithm's actor and learner, on either backend."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from numpy.random import Generator

from rlpipe.core.protocols import Array, Batch, Metrics, Stateful, Weights


class Actor(ABC):
    """Chooses actions, in the agent's form, from flat and normalised observations."""

    @abstractmethod
    def act_batch(self, observations: Array, rng: Generator | None) -> Array:
        """A new array with an action for each observation: sampled with `rng`, or the best."""

    def act_and_remember(
        self, observations: Array, states: Array, rng: Generator | None
    ) -> tuple[Array, Array]:
        """In place of `act_batch` if it has memory: the actions, and the next `states`."""
        raise NotImplementedError("This actor has no memory.")

    def values_batch(self, observations: Array, rng: Generator | None) -> Array:
        """Q-values, as [observation, action], with `FORBIDDEN` where the mask says so."""
        raise NotImplementedError("Only an actor for Q-learning has values.")

    def act(self, observation: Array, rng: Generator | None) -> Any:
        """`act_batch` for one observation, as plug-ins call it."""
        action = self.act_batch(observation[None], rng)[0]
        return action if action.ndim else action.item()

    def values(self, observation: Array, rng: Generator | None) -> Array:
        """`values_batch` for one observation, as plug-ins call it."""
        values: Array = self.values_batch(observation[None], rng)[0]
        return values


class Learner(Stateful, Protocol):
    """An algorithm's networks and optimisers. Its state has an entry for each network."""

    @property
    def actor(self) -> Actor:
        """Acts with the current weights."""

    def sync_target(self) -> None:
        """Moves every target network toward its online network."""

    def scale_step_sizes(self, earlier_layers: float, last_layer: float) -> None:
        """Sets the step sizes, within each network, to these multiples of the configured one."""

    def last_layers(self) -> dict[str, list[str]]:
        """The names of the weights in each network's last layer."""

    def weights(self) -> dict[str, Weights]:
        """A copy of every network's weights, by network. The one that acts is `actor`."""

    def gauges(self) -> Metrics:
        """Current values that are worth plotting, such as the last layers' `step_size`."""


class OffPolicyLearner(Learner, Protocol):
    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        """Takes one gradient step, weighting each sample by its `importance`.

        It returns what it measured, with the `loss` among that. `docs/agents.md` defines the rest.
        """

    def errors(self) -> Array:
        """How far off each sample of the last update was, for prioritised replay."""
