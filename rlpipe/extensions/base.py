"""Where extensions attach to an off-policy agent. Without any, the plain agent runs instead."""

import copy
import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.agents.protocols import Actor
from rlpipe.core.protocols import Array, Batch, Metrics, State, Stateful, Transitions


class Transition(NamedTuple):
    """One step of one environment."""

    observation: Array
    action: Any
    reward: float  # clipped, but not normalised
    next_observation: Array
    terminated: bool
    truncated: bool


class Saved:
    """Saves and restores the attributes that `SAVED` names: data, generators or stateful parts."""

    SAVED: ClassVar[tuple[str, ...]] = ()
    ADDED: ClassVar[tuple[str, ...]] = ()  # those of them that older checkpoints lack

    def state_dict(self) -> State:
        return {name: _state_of(getattr(self, name)) for name in self.SAVED}

    def load_state_dict(self, state: State) -> None:
        for name in self.SAVED:
            if name in self.ADDED and name not in state:
                continue
            if isinstance(part := getattr(self, name), Generator):
                part.bit_generator.state = state[name]
            elif hasattr(part, "load_state_dict"):
                part.load_state_dict(state[name])
            else:
                setattr(self, name, state[name])


def _state_of(part: Any) -> Any:
    if isinstance(part, Generator):
        return part.bit_generator.state
    return part.state_dict() if hasattr(part, "state_dict") else copy.deepcopy(part)


@dataclass(kw_only=True)
class Extension(Saved):
    """The hooks of an extension. Observations and batches are not normalised unless it says so."""

    host: "ExtendedAgent"
    rng: Generator

    def wrap(self, actor: Actor) -> Actor:
        """The actor to train with. The stored policy is always the plain one."""
        return actor

    def choose(self, features: Array) -> Any:
        """An action to take in place of the exploration's, or None. `features` is normalised."""
        return None

    def updates(self, planned: int) -> int:
        """How many updates the next round should have."""
        return planned

    def sample(self, size: int) -> Batch | None:
        """A batch to learn from in place of the replay buffer's, or None."""
        return None

    def shape(self, batch: Batch) -> Batch:
        """The batch as the learner should get it, for example with a bonus in its rewards."""
        return batch

    def after_update(self, batch: Batch) -> None:
        """Hears of each update on real transitions, with its normalised batch."""

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        """Hears of each step, after the `updates` that it caused."""

    def after_episode(self, total_reward: float) -> None:
        pass

    def gauges(self) -> Metrics:
        """Current values that are worth plotting."""
        return {}

    def report(self) -> State:
        """Extra fields for the run's result."""
        return {}


@dataclass(kw_only=True)
class ExtendedAgent(OffPolicyAgent):
    """An off-policy agent that calls its extensions' hooks, for one environment at a time."""

    env: int = field(init=False)  # the one that it is choosing an action for

    def __post_init__(self) -> None:
        super().__post_init__()
        self.extensions: dict[str, Extension] = {}
        self.actor = self.learner.actor
        self.episodes = 0
        self._planned_updates = self.gradient_steps
        self._returns = [0.0] * self.envs
        self._factors: dict[str, dict[str, float]] = {}
        self._extra_updates: list[Metrics] = []
        # This tick's steps that `learn` has yet to hear: environment, transition, return so far.
        self._unheard = deque[tuple[int, Transition, float]]()

    @property
    def observation(self) -> Array:
        """The observation that it is choosing an action for, not normalised."""
        observation: Array = self._observations[self.env]
        return observation

    def attach(self, name: str, extension: Extension) -> None:
        self.extensions[name] = extension
        self.actor = extension.wrap(self.actor)

    def act(self, observations: Array, steps: int, rates: Sequence[Any]) -> Array:
        self._observations = observations
        return super().act(observations, steps, rates)

    def _choose(self, features: Array, rates: Sequence[Any]) -> Array:
        return np.array([self._choose_for(env, features, rates) for env in range(self.envs)])

    def _choose_for(self, env: int, features: Array, rates: Sequence[Any]) -> Any:
        self.env, own = env, slice(env, env + 1)
        for extension in self.extensions.values():
            if (action := extension.choose(features[env])) is not None:
                return action
        return self.exploration.choose(self.actor, features[own], rates[own], self.rng, own)[0]

    def _store(self, transitions: Transitions, rewards: Sequence[float], steps: int) -> None:
        super()._store(transitions, rewards, steps)
        seen, actions, _, unclipped, following, terminated, truncated, *_ = transitions
        self._returns = np.add(self._returns, unclipped).tolist()
        each = list(map(Transition, seen, actions, rewards, following, terminated, truncated))
        self._unheard = deque((env, each[env], self._returns[env]) for env in transitions.moved)

    def steps_to_learn_at(self, steps: range) -> Iterable[int]:
        return steps  # extensions hear of every one

    def learn(self, step: int) -> Sequence[Metrics]:
        extensions = self.extensions.values()
        env, transition, episode_return = self._unheard.popleft()
        self.gradient_steps = self._planned_updates
        for extension in extensions:
            self.gradient_steps = extension.updates(self.gradient_steps)
        updates, self._extra_updates = super().learn(step), []
        for extension in extensions:
            extension.after_step(transition, env, step, len(updates))
        if transition.terminated or transition.truncated:
            self.episodes += 1
            for extension in extensions:
                extension.after_episode(episode_return)
        return [*updates, *self._extra_updates]

    def _update(self) -> Metrics:
        offered = (extension.sample(self.batch_size) for extension in self.extensions.values())
        batch = next(filter(None, offered), None) or self.replay.sample(self.batch_size)
        metrics = self._update_on(batch := self._shaped(batch))
        for extension in self.extensions.values():
            extension.after_update(batch)
        return metrics

    def extra_update(self, batch: Batch) -> None:
        """Makes one more update, on transitions that are not from the replay buffer."""
        self._extra_updates.append(self._counted_update(self._shaped(batch), None))

    def _shaped(self, batch: Batch) -> Batch:
        for extension in self.extensions.values():
            batch = extension.shape(batch)
        return self._normalized_batch(batch)

    def factor(self, module: str) -> float:
        """What the step size of the `value`, `encoder` or `model` is multiplied by."""
        return math.prod(factors.get(module, 1.0) for factors in self._factors.values())

    def rescale(self, owner: str, factors: dict[str, float]) -> None:
        """Sets one extension's factors on the step sizes. Those of different ones multiply."""
        self._factors[owner] = factors
        self._apply_schedules()

    def _apply_schedules(self) -> None:
        share = self.step_size_share
        self.learner.scale_step_sizes(share * self.factor("encoder"), share * self.factor("value"))

    def end_episode(self, env: int) -> None:
        super().end_episode(env)
        self._returns[env] = 0.0

    def gauges(self) -> Metrics:
        own = (extension.gauges() for extension in self.extensions.values())
        return super().gauges() | {k: v for g in own for k, v in g.items() if math.isfinite(v)}

    def report(self) -> State:
        return {k: v for part in self.extensions.values() for k, v in part.report().items()}

    def _parts(self) -> dict[str, Stateful | None]:
        return {**super()._parts(), **self.extensions}

    def state_dict(self) -> State:
        own = {"episodes": self.episodes, "returns": self._returns, "factors": self._factors}
        return super().state_dict() | copy.deepcopy(own)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.episodes, self._returns = state["episodes"], state["returns"]
        for owner, factors in state["factors"].items():
            self.rescale(owner, factors)
