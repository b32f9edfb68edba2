"""The base class of a user's own exploration strategy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from rlpipe.agents import exploration
from rlpipe.agents.exploration import ALL, Rates
from rlpipe.agents.protocols import Actor
from rlpipe.core.protocols import Array, State
from rlpipe.envs.actions import Actions


class Exploration:
    """Override `choose`. Each environment has an instance of its own."""

    def __init__(self, actions: Actions) -> None:
        self.actions = actions

    def choose(self, actor: Actor, observation: Array, rate: float, rng: Generator) -> Any:
        return actor.act(observation, rng)

    def end_episode(self) -> None:
        pass

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass


class AdaptedExploration(exploration.Exploration):
    """A plug-in's instances, one for each environment, as a strategy for the whole batch."""

    def __init__(self, instances: Sequence[Exploration]) -> None:
        self._instances = instances

    def choose(
        self, actor: Actor, features: Array, rates: Rates, rng: Generator, envs: slice = ALL
    ) -> Array:
        rows = zip(self._instances[envs], features, rates, strict=True)
        return np.array([own.choose(actor, row, rate, rng) for own, row, rate in rows])

    def end_episode(self, env: int) -> None:
        self._instances[env].end_episode()

    def state_dict(self) -> State:
        return {"each": [own.state_dict() for own in self._instances]}

    def load_state_dict(self, state: State) -> None:
        for own, stored in zip(self._instances, state["each"], strict=True):
            own.load_state_dict(stored)
