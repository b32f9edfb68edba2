"""What every agent does around its learner: it normalises, warms up, explores and keeps state."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlpipe.agents.exploration import Exploration
from rlpipe.agents.protocols import Learner
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.protocols import Array, Batch, Metrics, State, Stateful, Transitions
from rlpipe.core.schedules import Schedule
from rlpipe.envs.actions import Actions
from rlpipe.envs.normalize import BeforeMask, Moments, RewardScale
from rlpipe.replay.uniform import UniformReplay


@dataclass(kw_only=True)
class Agent(ABC):
    """In each tick it acts in all its environments, stores what happened, and learns.

    Every environment's step has a number of its own. If `steps` were taken before a tick, then
    those that move take steps `steps + 1` and onward, in order.
    """

    learner: Learner
    exploration: Exploration
    schedule: Schedule | None  # of the exploration rate
    envs: int
    features: int  # the length of a flat observation, with its action mask if there is one
    actions: Actions
    rng: np.random.Generator
    warmup_steps: int
    reward_clip: tuple[float, float] | None
    reward_scale: RewardScale | None
    observation_moments: Moments | BeforeMask | None
    replay: UniformReplay | None = None
    schedules: dict[str, Schedule] = field(default_factory=dict)  # by the agent's key
    _scheduled: dict[str, float] = field(default_factory=dict)  # their values at the latest update

    @abstractmethod
    def _store(self, transitions: Transitions, rewards: Sequence[float], steps: int) -> None:
        """Keeps a tick's transitions to learn from. `rewards` are theirs, clipped."""

    @abstractmethod
    def learn(self, step: int) -> Sequence[Metrics]:
        """Makes the updates that are due at this step, and returns what each measured."""

    def steps_to_learn_at(self, steps: range) -> Iterable[int]:
        """Those of the latest tick's steps at which `learn` has work. It may be spared the rest."""
        return steps

    @abstractmethod
    def _update_on_any_data(self) -> None:
        """Calls each of the learner's kernels once, so that they are compiled."""

    def exploration_rates(self, steps: int, episodes: int) -> Sequence[Any]:
        """Each environment's rate for the next tick. They are None without a schedule."""
        if self.schedule is None:
            return [None] * self.envs
        return self.schedule.at_each(steps, self.envs, episodes)

    def follow_schedules(self, step: int) -> None:
        """Gives the learner the scheduled keys' values at this step."""
        if self.schedules:
            self._scheduled = {key: own.at(step, 0) for key, own in self.schedules.items()}
            self._apply_schedules()

    def _apply_schedules(self) -> None:
        self.learner.scale_step_sizes(self.step_size_share, self.step_size_share)

    @property
    def step_size_share(self) -> float:
        """The share of each network's own step size that the schedule leaves it now."""
        if "step_size" not in self._scheduled:
            return 1.0
        return self._scheduled["step_size"] / self.schedules["step_size"].start

    def act(self, observations: Array, steps: int, rates: Sequence[Any]) -> Array:
        """An action for each environment. They are random until the warm-up is over."""
        if self.observation_moments:
            self.observation_moments.update(observations)
            observations = self.observation_moments.standardize(observations)
        if steps >= self.warmup_steps:
            return self._choose(observations, rates)
        warming_up = min(self.warmup_steps - steps, self.envs)
        random = np.array([self.actions.random(self.rng, row) for row in observations[:warming_up]])
        if warming_up == self.envs:
            return random
        return np.concatenate([random, self._choose(observations, rates)[warming_up:]])

    def _choose(self, features: Array, rates: Sequence[Any]) -> Array:
        return self.exploration.choose(self.learner.actor, features, rates, self.rng)

    def store(self, transitions: Transitions, steps: int) -> None:
        """Takes in a tick's transitions, before `learn` is called for each of its steps."""
        rewards = transitions.rewards
        if self.reward_clip:
            rewards = np.clip(rewards, *self.reward_clip).tolist()
        if self.reward_scale:
            self.reward_scale.update(rewards, transitions.idle)
        self._store(transitions, rewards, steps)
        for env in transitions.ended:
            self.end_episode(env)
        for env in transitions.idle:  # acting for it has moved its noise or its memory
            self.end_episode(env)

    def end_episode(self, env: int) -> None:
        """Forgets that environment's episode. A resumed run calls it for one that it abandons."""
        self.exploration.end_episode(env)
        if self.reward_scale:
            self.reward_scale.end_episode(env)

    def gauges(self) -> Metrics:
        return self._scheduled | self.learner.gauges()

    def report(self) -> State:
        return {}

    def compile_kernels(self, interrupt: Interrupt) -> None:
        """Acts and learns once, so that the fused kernels compile, and then undoes that."""
        before = self.state_dict()
        try:
            with interrupt.abandonable():
                for rng in (None, self.rng):
                    self.learner.actor.act_batch(np.zeros((1, self.features), np.float32), rng)
                self._update_on_any_data()
                self.learner.sync_target()
        finally:
            self.load_state_dict(before)

    def normalized(self, observations: Array) -> Array:
        """The observations as the networks take them."""
        moments = self.observation_moments
        return moments.standardize(observations) if moments else observations

    def _normalized_batch(self, batch: Batch) -> Batch:
        """Normalises just before an update, so that old and new transitions share statistics."""
        if self.observation_moments:
            batch = batch._replace(
                observation=self.normalized(batch.observation),
                next_observation=self.normalized(batch.next_observation),
            )
        return self._with_scaled_rewards(batch)

    def _with_scaled_rewards(self, batch: Batch) -> Batch:
        if self.reward_scale:
            batch = batch._replace(reward=self.reward_scale.scale(batch.reward))
        return batch

    def _parts(self) -> dict[str, Stateful | None]:
        return {
            "learner": self.learner,
            "replay": self.replay,
            "observation_moments": self.observation_moments,
            "exploration": self.exploration,
            "reward_scale": self.reward_scale,
        }

    def state_dict(self) -> State:
        parts = {name: p.state_dict() for name, p in self._parts().items() if p is not None}
        scheduled = {"scheduled": self._scheduled} if self.schedules else {}
        return {**parts, **scheduled, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts().items():
            if part is not None:
                part.load_state_dict(state[name])
        self.rng.bit_generator.state = state["rng"]
        if self.schedules:
            self._scheduled = state["scheduled"]
            self._apply_schedules()
