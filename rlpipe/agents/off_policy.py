"""An agent that learns from replay: when it explores, stores, updates and syncs its target."""

from dataclasses import dataclass, field

import numpy as np

from rlpipe.agents.exploration import Exploration
from rlpipe.agents.support_check import SupportCheck
from rlpipe.core.errors import Diverged
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.protocols import Action, Array, Batch, Learner, State, Stateful, Transition
from rlpipe.core.schedules import Schedule
from rlpipe.envs.normalize import Moments, RewardScale
from rlpipe.envs.spaces import Actions
from rlpipe.replay.n_step import NStep
from rlpipe.replay.uniform import UniformReplay


@dataclass(kw_only=True)
class OffPolicyAgent:
    learner: Learner
    replay: UniformReplay
    n_step: NStep  # the way into `replay`
    exploration: Exploration
    schedule: Schedule | None
    actions: Actions
    rng: np.random.Generator
    warmup_steps: int
    batch_size: int
    frequency: int
    gradient_steps: int
    target_sync_interval: int
    reward_clip: tuple[float, float] | None = None
    observation_moments: Moments | None = None
    reward_scale: RewardScale | None = None
    support_check: SupportCheck | None = None
    rate: float | None = field(default=None, init=False)  # of exploration, in the last action

    def act(self, observation: Array, steps: int, episodes: int) -> Action:
        """`steps` and `episodes` count those already completed."""
        self.rate = self.rate_at(steps, episodes)
        if self.observation_moments:
            self.observation_moments.update(observation)
            observation = self.observation_moments.standardize(observation)
        if steps < self.warmup_steps:
            return self.actions.random(self.rng)
        return self.exploration.choose(self.learner.actor, observation, self.rate or 0, self.rng)

    def rate_at(self, steps: int, episodes: int) -> float | None:
        return self.schedule.at(steps, episodes) if self.schedule else None

    def learn(self, transition: Transition, step: int) -> list[float]:
        """Takes in the run's `step`th transition. Returns the loss of each update it caused."""
        observation, action, reward, next_observation, terminated, truncated = transition
        if self.reward_clip:
            reward = min(max(reward, self.reward_clip[0]), self.reward_clip[1])
        if self.reward_scale:
            self.reward_scale.update(reward)
        if self.support_check:
            scaled = (
                self.reward_scale.scale(np.array(reward)).item() if self.reward_scale else reward
            )
            self.support_check.add(scaled)
        self.n_step.add(observation, action, reward, next_observation, terminated, truncated)
        if terminated or truncated:
            self.end_episode()

        losses = []
        if step > self.warmup_steps and self.replay.added:
            if step % self.frequency == 0:
                for _ in range(self.gradient_steps):
                    losses.append(self._update())
            if step % self.target_sync_interval == 0:
                self.learner.sync_target()
        return losses

    def _update(self) -> float:
        loss = self.learner.update(self._batch(), self.replay.importance)
        if self.replay.importance is not None:
            self.replay.prioritize(self.learner.errors())
        return loss

    def end_episode(self) -> None:
        """Also for an episode that a resumed run had to abandon."""
        for part in (self.n_step, self.exploration, self.reward_scale, self.support_check):
            if part:
                part.end_episode()

    def rehearse(self, observation: Array, interrupt: Interrupt) -> None:
        """Acts and learns once, and leaves no trace but the kernels that this compiled."""
        before = self.state_dict()
        try:
            with interrupt.at_once():
                self.learner.actor.act(observation, None)
                self.learner.actor.act(observation, self.rng)
                self._update()
                self.learner.sync_target()
        finally:
            self.load_state_dict(before)

    def check_finite(self) -> None:
        for weights in self.learner.weights().values():
            if not all(np.isfinite(array).all() for array in weights.values()):
                raise Diverged("non-finite weight")

    def _batch(self) -> Batch:
        # Scaled when sampled, so that old and new transitions share the current statistics.
        batch = self.replay.sample(self.batch_size)
        if self.observation_moments:
            batch = batch._replace(
                observation=self.observation_moments.standardize(batch.observation),
                next_observation=self.observation_moments.standardize(batch.next_observation),
            )
        if self.reward_scale:
            batch = batch._replace(reward=self.reward_scale.scale(batch.reward))
        return batch

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful | None] = {
            "learner": self.learner,
            "replay": self.replay,
            "n_step": self.n_step,
            "exploration": self.exploration,
            "observation_moments": self.observation_moments,
            "reward_scale": self.reward_scale,
        }
        return {name: part for name, part in parts.items() if part}

    def state_dict(self) -> State:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {**parts, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.rng.bit_generator.state = state["rng"]
