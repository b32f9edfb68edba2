"""How an agent departs from its best action. A rate is the schedule's value for one environment."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from rlpipe.agents.protocols import Actor
from rlpipe.core.protocols import Array, State
from rlpipe.envs.actions import Actions

Rates = Sequence[float]
ALL = slice(None)
_MANY = 16  # environments, from which one draw for all is quicker than a loop
_LOW, _HIGH = np.array(-1, np.float32), np.array(1, np.float32)  # quicker for NumPy than numbers


class Exploration:
    """Adds nothing: the actor chooses, and samples if it is stochastic."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions

    def choose(
        self, actor: Actor, features: Array, rates: Rates, rng: Generator, envs: slice = ALL
    ) -> Array:
        """An action for each row of `features`. The rows belong to the environments `envs`."""
        return actor.act_batch(features, rng)

    def end_episode(self, env: int) -> None:
        pass

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass


class EpsilonGreedy(Exploration):
    """Takes a random action, with the rate as its probability."""

    def choose(
        self, actor: Actor, features: Array, rates: Rates, rng: Generator, envs: slice = ALL
    ) -> Array:
        if len(rates) == 1:
            if rates[0] and rng.random() < rates[0]:
                return np.array([self._actions.random(rng, features[0])])
            return actor.act_batch(features, rng)
        random = {}
        if len(rates) < _MANY:
            for row, rate in enumerate(rates):
                if rate and rng.random() < rate:
                    random[row] = self._actions.random(rng, features[row])
        else:
            for row in np.flatnonzero(rng.random(len(rates)) < rates).tolist():
                random[row] = self._actions.random(rng, features[row])
        if len(random) == len(rates):
            return np.array(list(random.values()))
        actions = actor.act_batch(features, rng)
        for row, action in random.items():
            actions[row] = action
        return actions


class Boltzmann(Exploration):
    """Takes an action with a probability that follows exp(Q / rate)."""

    def choose(
        self, actor: Actor, features: Array, rates: Rates, rng: Generator, envs: slice = ALL
    ) -> Array:
        values = actor.values_batch(features, rng)
        # Gumbel noise samples the softmax with no exponential, and is greedy at a rate of 0.
        noisy = values + np.array(rates)[:, None] * rng.gumbel(size=values.shape)
        actions: Array = noisy.argmax(axis=1)
        return actions


class Gaussian(Exploration):
    """Adds noise to actions in [-1, 1], with the rate as its deviation."""

    def choose(
        self, actor: Actor, features: Array, rates: Rates, rng: Generator, envs: slice = ALL
    ) -> Array:
        actions = actor.act_batch(features, rng)
        noise = rng.standard_normal(actions.shape, np.float32)
        scale = rates[0] if rates[0] == rates[-1] else np.array(rates, np.float32)[:, None]
        noisy = actions + self._accumulate(scale * noise, envs)
        clipped: Array = np.minimum(np.maximum(noisy, _LOW), _HIGH)
        return clipped

    def _accumulate(self, noise: Array, envs: slice) -> Array:
        return noise


class OrnsteinUhlenbeck(Gaussian):
    """Adds up Gaussian noise over an episode, while a share `theta` of the sum fades each step."""

    def __init__(self, actions: Actions, theta: float, envs: int) -> None:
        super().__init__(actions)
        self._theta = theta
        self._sums = np.zeros((envs, actions.size), np.float32)

    def _accumulate(self, noise: Array, envs: slice) -> Array:
        self._sums[envs] = (1 - self._theta) * self._sums[envs] + noise
        return self._sums[envs]

    def end_episode(self, env: int) -> None:
        self._sums[env] = 0

    def state_dict(self) -> State:
        return {"each": [{"sum": own.copy()} for own in self._sums]}

    def load_state_dict(self, state: State) -> None:
        self._sums = np.array([own["sum"] for own in state["each"]], np.float32)


def built_in(name: str, actions: Actions, theta: float, envs: int) -> Exploration:
    """The strategy that `exploration=NAME` chooses, for that many environments."""
    if name == "ornstein_uhlenbeck":
        return OrnsteinUhlenbeck(actions, theta, envs)
    plain = {"epsilon_greedy": EpsilonGreedy, "boltzmann": Boltzmann, "gaussian": Gaussian}
    return plain.get(name, Exploration)(actions)
