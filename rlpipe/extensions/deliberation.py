"""Looks ahead with the world model when the two best actions are close, and otherwise reacts."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rlpipe.agents.protocols import Actor
from rlpipe.core.protocols import Array, Metrics, State
from rlpipe.extensions.base import Extension
from rlpipe.extensions.world_model import WorldModel
from rlpipe.networks.spec import FORBIDDEN

_MEMORY = 0.99  # of the running mean of the gap between the two best values


@dataclass(kw_only=True)
class Deliberation(Extension, Actor):
    """Stands in for the actor. Its host gives it one observation at a time."""

    model: WorldModel
    threshold: float
    depth: int
    SAVED = ("_usual_gap", "_deliberative", "_reactive")

    def __post_init__(self) -> None:
        self._usual_gap = 0.0
        self._deliberative = self._reactive = 0

    def wrap(self, actor: Actor) -> Actor:
        self._actor = actor
        return self

    def act_batch(self, observations: Array, rng: Generator | None) -> Array:
        actions: Array = self.values_batch(observations, rng).argmax(axis=1)
        return actions

    def values_batch(self, observations: Array, rng: Generator | None) -> Array:
        (values,) = self._actor.values_batch(observations, rng)
        allowed = values != FORBIDDEN
        is_unsure = False
        if np.count_nonzero(allowed) > 1:
            gap = float(np.ptp(np.sort(values)[-2:]))
            is_unsure = gap < self.threshold * self._usual_gap and self.model.is_ready
            self._usual_gap = _MEMORY * self._usual_gap + (1 - _MEMORY) * gap
        self._deliberative += is_unsure
        self._reactive += not is_unsure
        if is_unsure:
            values = np.where(allowed, self.look_ahead(self.host.observation), FORBIDDEN)
        return np.array([values])

    def look_ahead(self, observation: Array) -> Array:
        """Each action's value in the model: rewards, with greedy steps after it, then a Q-value."""
        action = np.arange(self.host.actions.size)
        state = np.tile(observation, (len(action), 1))
        total, weight = np.zeros(len(action)), np.ones(len(action))
        for _ in range(self.depth):
            state, reward, termination = self.model.predict(state, action, sampled=False)
            if self.host.reward_scale:
                reward = self.host.reward_scale.scale(reward)
            total += weight * reward
            weight *= self.host.discount * (1 - termination)
            values = self._actor.values_batch(self.host.normalized(state), None)
            action = values.argmax(axis=1)
        looked: Array = total + weight * values.max(axis=1)
        return looked

    def gauges(self) -> Metrics:
        return {"deliberative_decisions": self._deliberative}

    def report(self) -> State:
        return {"deliberative_decisions": self._deliberative, "reactive_decisions": self._reactive}
