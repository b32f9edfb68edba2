"""An agent that learns from replay: when it stores, updates and syncs its target."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlpipe.agents.agent import Agent
from rlpipe.agents.protocols import OffPolicyLearner
from rlpipe.core.protocols import Array, Batch, Metrics, State, Stateful, Transitions
from rlpipe.core.schedules import multiples
from rlpipe.replay.n_step import NStep
from rlpipe.replay.uniform import UniformReplay


@dataclass(kw_only=True)
class OffPolicyAgent(Agent):
    learner: OffPolicyLearner
    replay: UniformReplay
    discount: float
    n_step: int
    batch_size: int
    frequency: int
    gradient_steps: int
    target_sync_interval: int
    syncs_by_updates: bool  # whether that interval counts updates, rather than steps
    # Is shown each tick's transitions, with their rewards as the learner will get them.
    watch_rewards: Callable[[Transitions, Any], None] | None = None

    def __post_init__(self) -> None:
        self._n_step = NStep(self.replay, self.n_step, self.discount, self.envs)
        self._updates = 0

    def _store(self, transitions: Transitions, rewards: Sequence[float], steps: int) -> None:
        self._n_step.add(transitions, rewards)
        if self.watch_rewards:
            scale = self.reward_scale
            self.watch_rewards(transitions, scale.scale(np.array(rewards)) if scale else rewards)

    def learn(self, step: int) -> Sequence[Metrics]:
        updates = []
        if step > self.warmup_steps and self.replay.added:
            if step % self.frequency == 0:
                self.follow_schedules(step)
                for _ in range(self.gradient_steps):
                    updates.append(self._update())
            if not self.syncs_by_updates and step % self.target_sync_interval == 0:
                self.learner.sync_target()
        return updates

    def steps_to_learn_at(self, steps: range) -> Iterable[int]:
        syncs = () if self.syncs_by_updates else multiples(self.target_sync_interval, steps)
        return (*multiples(self.frequency, steps), *syncs)

    def _update(self) -> Metrics:
        return self._update_on(self._normalized_batch(self.replay.sample(self.batch_size)))

    def _update_on(self, batch: Batch) -> Metrics:
        metrics = self._counted_update(batch, self.replay.importance)
        if self.replay.importance is not None:
            self.replay.prioritize(self.learner.errors())
        return metrics

    def _counted_update(self, batch: Batch, importance: Array | None) -> Metrics:
        metrics = self.learner.update(batch, importance)
        self._updates += 1
        if self.syncs_by_updates and self._updates % self.target_sync_interval == 0:
            self.learner.sync_target()
        return metrics

    def _update_on_any_data(self) -> None:
        self._update_on(self.replay.sample(self.batch_size))

    def end_episode(self, env: int) -> None:
        super().end_episode(env)
        self._n_step.end_episode(env)

    def _parts(self) -> dict[str, Stateful | None]:
        return {**super()._parts(), "n_step": self._n_step}

    def state_dict(self) -> State:
        return {**super().state_dict(), "updates": self._updates}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._updates = state.get("updates", 0)  # runs from before the count do not go by it
