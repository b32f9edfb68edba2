"""Looks ahead with the world model when the two best actions are close, and otherwise reacts.

It can also train the network on what looking ahead finds (Feinberg et al. 2018).
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rlpipe.agents.protocols import Actor
from rlpipe.core.protocols import Array, Batch, Metrics, State
from rlpipe.extensions.base import Extension, Transition
from rlpipe.extensions.side_buffer import SideBuffer
from rlpipe.extensions.world_model import WorldModel
from rlpipe.networks.spec import FORBIDDEN

_MEMORY = 0.99  # of the running mean of the gap between the two best values
_EVERY = 25  # steps between batches of lessons
_STARTS = 128
_CAPACITY = 5_000  # small, since a lesson follows the greedy policy of its time


@dataclass(kw_only=True)
class Deliberation(Extension, Actor):
    """Stands in for the actor. Its host gives it one observation at a time."""

    model: WorldModel
    threshold: float
    depth: int
    updates_each: int
    ADDED = ("rng", "_lessons")
    SAVED = ("_usual_gap", "_deliberative", "_reactive", *ADDED)

    def __post_init__(self) -> None:
        self._lessons = SideBuffer(_CAPACITY, self.host, self.rng)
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
        actions = np.arange(self.host.actions.size)
        rolled = self._roll_out(np.tile(observation, (len(actions), 1)), actions)
        scale = self.host.reward_scale
        rewards = scale.scale(rolled.reward) if scale else rolled.reward
        looked: Array = rewards + rolled.discount * self._values(rolled.next_observation).max(
            axis=1
        )
        return looked

    def _roll_out(self, observations: Array, actions: Array) -> Batch:
        """Transitions of `depth` steps in the model: the given actions, and then greedy ones."""
        state, total, weight = observations, np.zeros(len(actions)), np.ones(len(actions))
        for depth in range(self.depth):
            action = self._values(state).argmax(axis=1) if depth else actions
            state, reward, termination = self.model.predict(state, action, sampled=False)
            total += weight * reward
            weight *= self.host.discount * (1 - termination)
        return Batch(observations, actions, total, state, weight)

    def _values(self, observations: Array) -> Array:
        return self._actor.values_batch(self.host.normalized(observations), None)

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        is_due = step % _EVERY == 0 and step >= self.host.warmup_steps
        if self.updates_each and is_due and self.model.is_ready:
            starts = self.model.seen.sample(_STARTS).observation
            rows, actions = np.nonzero(self._values(starts) != FORBIDDEN)
            self._lessons.add_batch(self._roll_out(starts[rows][:_CAPACITY], actions[:_CAPACITY]))
        for _ in range(updates * self.updates_each if self._lessons.added else 0):
            self.host.extra_update(self._lessons.sample(self.host.batch_size))

    def gauges(self) -> Metrics:
        return {"deliberative_decisions": self._deliberative}

    def report(self) -> State:
        return {"deliberative_decisions": self._deliberative, "reactive_decisions": self._reactive}
