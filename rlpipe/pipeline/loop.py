"""The training loop. It can be left between any two steps, and entered again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.core.errors import Diverged
from rlpipe.core.events import CheckpointEvent, Hooks, StepEvent
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.protocols import State
from rlpipe.envs.collector import Collector
from rlpipe.pipeline.checkpoints import Checkpoints
from rlpipe.pipeline.early_stop import EarlyStop
from rlpipe.pipeline.evaluation import Evaluations
from rlpipe.pipeline.policy import Snapshot
from rlpipe.pipeline.progress import Budget, Cadence, Progress


@dataclass(kw_only=True)
class Loop:
    collector: Collector
    agent: OffPolicyAgent
    snapshot: Callable[[int], Snapshot]
    evaluations: Evaluations
    evaluation_cadence: Cadence
    early_stop: EarlyStop
    checkpoints: Checkpoints
    checkpoint_cadence: Cadence
    hooks: Hooks
    interrupt: Interrupt
    progress: Progress = field(default_factory=Progress)
    stop_reason: str | None = None  # an early one: a spent budget can be extended

    def run(self, budget: Budget) -> str:
        """Trains, and returns the stop reason. Raises `Interrupted` or `Diverged`."""
        progress = self.progress
        while True:
            if self.evaluation_cadence.is_due(progress):
                self._evaluate()
            elif self.stop_reason or budget.is_spent(progress.steps, len(progress.returns)):
                return self.stop_reason or "budget"
            elif self.checkpoint_cadence.is_due(progress):
                self.checkpoint()
            else:
                self.interrupt.check()
                self._step()

    def checkpoint(self) -> None:
        self.agent.check_finite()  # so that the last checkpoint is always a good one
        self.checkpoint_cadence.mark_done(self.progress)
        path = self.checkpoints.save(self.progress.steps)
        self.emit("on_checkpoint", CheckpointEvent(self.progress.steps, path))

    def choose_policy(self) -> Snapshot:
        """The best policy, the final weights included. It leaves no mark on a longer run."""
        final, best = self.snapshot(self.progress.steps), self.evaluations.best
        if not self.evaluation_cadence.every:
            return final
        if best and self.evaluation_cadence.done_at["step"] == final.step:
            return best
        event = self.evaluations.score(final)
        self.hooks.emit("on_evaluation", event)
        return best if best and event.mean_return < event.best_return else final

    def _step(self) -> None:
        progress, collector, agent = self.progress, self.collector, self.agent
        episodes = len(progress.returns)
        action = agent.act(collector.observation, progress.steps, episodes)
        progress.steps += 1
        transition = collector.step(action)

        loss = None
        if losses := agent.learn(transition, progress.steps):
            loss_sum = sum(losses)
            if not math.isfinite(loss_sum):
                raise Diverged("non-finite loss")
            progress.add_updates(len(losses), loss_sum)
            loss = loss_sum / len(losses)

        step, reward = len(collector.episode_actions), transition.reward
        event = StepEvent(
            episodes + 1, step, progress.steps, reward, loss, bool(losses), agent.rate
        )
        self.emit("on_step", event)
        if transition.terminated or transition.truncated:
            episode = progress.end_episode(
                collector.episode_return, step, bool(transition.terminated)
            )
            self.emit("on_episode", episode)
            self._stop_for(self.early_stop.observe("train", episode.average_reward_recent))
            collector.begin_episode()

    def _evaluate(self) -> None:
        self.agent.check_finite()
        event = self.evaluations.enter(self.snapshot(self.progress.steps))
        self.evaluation_cadence.mark_done(self.progress)
        self.emit("on_evaluation", event)
        self._stop_for(self.early_stop.observe("eval", event.mean_return))

    def emit(self, hook: str, event: object) -> None:
        if self.hooks.emit(hook, event):
            self._stop_for("callback")

    def _stop_for(self, reason: str | None) -> None:
        self.stop_reason = self.stop_reason or reason

    def state_dict(self) -> State:
        return {
            "stop_reason": self.stop_reason,
            "evaluated_at": self.evaluation_cadence.done_at,
            "saved_at": self.checkpoint_cadence.done_at,
        }

    def load_state_dict(self, state: State) -> None:
        self.stop_reason = state["stop_reason"]
        self.evaluation_cadence.done_at = state["evaluated_at"]
        self.checkpoint_cadence.done_at = state["saved_at"]
