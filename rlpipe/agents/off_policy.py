"""An agent that learns from replay: when it stores, updates and syncs its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlpipe.agents.agent import Agent
from rlpipe.agents.protocols import OffPolicyLearner
from rlpipe.core.protocols import Batch, Metrics, Stateful, Transitions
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
    # Is shown each tick's transitions, with their rewards as the learner will get them.
    watch_rewards: Callable[[Transitions, Any], None] | None = None

    def __post_init__(self) -> None:
        self._n_step = NStep(self.replay, self.n_step, self.discount, self.envs)

    def _store(self, transitions: Transitions, rewards: Sequence[float], steps: int) -> None:
        self._n_step.add(transitions, rewards)
        if self.watch_rewards:
            scale = self.reward_scale
            self.watch_rewards(transitions, scale.scale(np.array(rewards)) if scale else rewards)

    def learn(self, step: int) -> Sequence[Metrics]:
        updates = []
        if step > self.warmup_steps and self.replay.added:
            if step % self.frequency == 0:
                for _ in range(self.gradient_steps):
                    updates.append(self._update())
            if step % self.target_sync_interval == 0:
                self.learner.sync_target()
        return updates

    def _update(self) -> Metrics:
        return self._update_on(self._normalized_batch(self.replay.sample(self.batch_size)))

    def _update_on(self, batch: Batch) -> Metrics:
        metrics = self.learner.update(batch, self.replay.importance)
        if self.replay.importance is not None:
            self.replay.prioritize(self.learner.errors())
        return metrics

    def _update_on_any_data(self) -> None:
        self._update_on(self.replay.sample(self.batch_size))

    def end_episode(self, env: int) -> None:
        super().end_episode(env)
        self._n_step.end_episode(env)

    def _parts(self) -> dict[str, Stateful | None]:
        return {**super()._parts(), "n_step": self._n_step}
