"""How an agent departs from its best action while it trains."""

from typing import Protocol

import numpy as np

from rlpipe.core.protocols import Action, Actor, Array
from rlpipe.core.schedules import Schedule
from rlpipe.envs.spaces import Actions


class Exploration(Protocol):
    @property
    def final_epsilon(self) -> float:
        """The share of random actions that a stored policy takes when not deterministic."""

    def rate(self, steps: int, episodes: int) -> float | None: ...

    def choose(
        self, actor: Actor, observation: Array, rate: float | None, rng: np.random.Generator
    ) -> Action: ...


class NoExploration:
    """Leaves it to the actor, which samples if it is stochastic."""

    final_epsilon = 0.0

    def rate(self, steps: int, episodes: int) -> None:
        return None

    def choose(
        self, actor: Actor, observation: Array, rate: float | None, rng: np.random.Generator
    ) -> Action:
        return actor.act(observation, rng)


class EpsilonGreedy:
    def __init__(self, schedule: Schedule, actions: Actions) -> None:
        self.final_epsilon = schedule.final
        self.rate = schedule.at
        self._actions = actions

    def choose(
        self, actor: Actor, observation: Array, rate: float | None, rng: np.random.Generator
    ) -> Action:
        if rate and rng.random() < rate:
            return self._actions.random(rng)
        return actor.act(observation, rng)
