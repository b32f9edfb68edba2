"""The pipeline's duties while a trainer runs: to count, log, evaluate, stop and save."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from rlpipe.core.errors import Diverged, EnvFault, Interrupted
from rlpipe.core.events import CheckpointEvent, Hooks, StepEvent
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.metric_names import NameLimit
from rlpipe.core.policy import Policy, check_finite
from rlpipe.core.progress import Budget, Cadence, Progress
from rlpipe.core.protocols import Metrics, State
from rlpipe.core.trainer import Point, QuietSteps, Step, Trainer
from rlpipe.envs.optional_hooks import TrainingMonitor
from rlpipe.envs.task_metrics import numbers_in
from rlpipe.evaluation.early_stop import EarlyStop
from rlpipe.evaluation.evaluations import Evaluations
from rlpipe.store.checkpoints import Checkpoints
from rlpipe.store.journal import Journal


@dataclass(kw_only=True)
class Supervisor:
    """The `Run` that a trainer calls back.

    What is due follows from counters alone, so training can be left at any `keep_going`, and
    taken up again from a checkpoint.
    """

    trainer: Trainer
    budget: Budget
    pause_at: Budget | None  # where a sweep's rung ends, if the trainer can be paused
    max_seconds: float | None
    progress: Progress
    journal: Journal
    metric_names: NameLimit  # of task metrics
    env_monitor: TrainingMonitor | None
    evaluations: Evaluations
    evaluation_cadence: Cadence
    early_stop: EarlyStop
    checkpoints: Checkpoints
    checkpoint_cadence: Cadence
    hooks: Hooks
    interrupt: Interrupt
    stop_reason: str | None = None  # an early one, since a spent budget can be extended
    _has_begun: bool = field(default=False, init=False)
    _free_until: float = field(default=0, init=False)  # the step before which nothing is due
    _has_ended: bool = field(default=False, init=False)
    _fault: Exception | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._wants_steps = self.hooks.has_listeners("on_step")

    @property
    def steps(self) -> int:
        return self.progress.steps

    @property
    def episodes(self) -> int:
        return len(self.progress.returns)

    @property
    def record_interval(self) -> int:
        return 1 if self._wants_steps or self.env_monitor else self.journal.step_interval

    def train(self) -> str:
        """Lets the trainer run, and returns the stop reason. Raises `Interrupted` or `Diverged`."""
        try:
            self.trainer.train(self)
        except Diverged:
            self.progress.steps += 1  # so that the message names the step that diverged
            raise
        except EnvFault as fault:
            raise fault.at(self.steps + 1, "training") from None
        if self._fault:
            raise self._fault
        if not self._has_ended:
            raise RuntimeError(f"The trainer returned at step {self.steps}, before it was told to.")
        return self.stop_reason or "budget"

    def record(self, step: Step) -> None:
        progress, updates, loss = self.progress, step.updates, None
        if updates:
            loss_sum = 0.0
            for metrics in updates:
                loss_sum += metrics["loss"]
            if not math.isfinite(loss_sum):
                raise Diverged("non-finite loss")
            progress.add_updates(len(updates), loss_sum)
            loss = loss_sum / len(updates)
        progress.steps += 1
        self.journal.record(step, progress.steps)
        if self.env_monitor:
            self.env_monitor.record(step)
        if self._wants_steps:
            counts = self.episodes + 1, step.number, progress.steps
            learning = loss, bool(updates), step.exploration_rate
            self.emit("on_step", StepEvent(*counts, step.reward, *learning, step.info))
        if step.episode_return is not None:
            self._end_episode(step, step.episode_return)
        if self.journal.logged:
            self.journal.write_logged(progress.steps)

    def record_quiet(self, steps: QuietSteps) -> None:
        self.progress.steps += len(steps.rewards)
        self.journal.record_quiet(steps)

    def _end_episode(self, step: Step, episode_return: float) -> None:
        self.progress.remember(step.start, own_return=episode_return - step.added_by_wrappers)
        metrics = self.metric_names.admitted(numbers_in(step.info) | (step.totals or {}))
        ended = self.progress.end_episode(episode_return, step.number, step.terminated, metrics)
        self.emit("on_episode", ended)
        self._stop_for(self.early_stop.observe_episode(ended))

    def record_points(self, points: Sequence[Point]) -> None:
        for step, metrics, episode_return in points:
            self.progress.steps = max(self.progress.steps, step)
            self.journal.write_trainers_own(step, metrics)
            if episode_return is not None and math.isfinite(episode_return):
                ended = self.progress.end_episode(episode_return, 0, False, {})
                self.emit("on_episode", ended._replace(total_steps=step))
        self.journal.write_logged(self.steps)
        self.journal.flush()  # the next points may be a long time coming

    def log(self, metrics: Metrics) -> None:
        self.journal.write_trainers_own(self.steps, metrics)

    def finish(self) -> None:
        self._has_ended = True
        if not self.budget.is_spent(self.steps, self.episodes):
            self._stop_for("trainer")

    @property
    def _limit(self) -> Budget:
        return self.pause_at if self.pause_at and self.trainer.is_resumable else self.budget

    def keep_going(self) -> bool:
        progress = self.progress
        if not self._has_begun:  # only now, so that a trainer's start-up does not count
            self._has_begun = True
            self.interrupt.set_time_limit(self.max_seconds)
        try:
            while not self._has_ended:
                if progress.steps < self._free_until:  # nearly every call ends here
                    self.interrupt.check()
                    return True
                if self.evaluation_cadence.is_due(progress):
                    self._evaluate()
                elif self.stop_reason or self._limit.is_spent(
                    progress.steps, len(progress.returns)
                ):
                    self._has_ended = True
                elif self.checkpoint_cadence.is_due(progress):
                    self.checkpoint()
                else:
                    self._free_until = self.next_duty().steps or math.inf
        except (Interrupted, Diverged, EnvFault) as fault:  # raised later, not through the trainer
            self._fault, self._has_ended = fault, True
        return False

    def next_duty(self) -> Budget:
        due = self.evaluation_cadence.next_due.within(self.checkpoint_cadence.next_due)
        return self._limit.within(due)

    def checkpoint(self) -> None:
        check_finite(self.trainer.weights())  # so that the last checkpoint is always a good one
        self.checkpoint_cadence.mark_done(self.progress)
        if self.trainer.is_resumable:
            path = self.checkpoints.save(self.steps)
            self.emit("on_checkpoint", CheckpointEvent(self.steps, path))

    def restore(self) -> bool:
        """Goes back to the newest checkpoint that it can go on from. False if there is none."""
        return self.checkpoints.restore(self._can_go_on_from)

    def _can_go_on_from(self, parts: State) -> bool:
        """Whether a checkpoint will do. One without a policy does if training gives one first."""
        if not parts["trainer"].get("lacks_policy"):
            return True
        progress, cadence = Progress(), copy(self.evaluation_cadence)
        progress.load_state_dict(parts["progress"])
        cadence.done_at = parts["loop"]["evaluated_at"]
        is_spent = (self.pause_at or self.budget).is_spent(progress.steps, len(progress.returns))
        return not (is_spent or parts["loop"]["stop_reason"] or cadence.is_due(progress))

    def choose_policy(self) -> Policy:
        """The best policy, the final one included. Scoring that leaves no mark on a longer run."""
        final, best = self.trainer.policy(self.steps), self.evaluations.best
        if not self.evaluation_cadence.every:
            return final
        if self.evaluation_cadence.done_at["step"] == final.step > 0:
            return best or final
        event = self.evaluations.score(final)
        self.hooks.emit("on_evaluation", event)
        return best if best and not self.evaluations.is_best(event.score) else final

    def _evaluate(self) -> None:
        check_finite(self.trainer.weights())
        event = self.evaluations.score_and_rank(self.trainer.policy(self.steps))
        self.evaluation_cadence.mark_done(self.progress)
        self.emit("on_evaluation", event)
        self.journal.write_logged(self.steps)
        self._stop_for(self.early_stop.observe("eval", event.score))

    def emit(self, hook: str, event: object) -> None:
        if self.hooks.emit(hook, event):
            self._stop_for("callback")

    def _stop_for(self, reason: str | None) -> None:
        self.stop_reason = self.stop_reason or reason
        self._free_until = 0  # this follows each episode too, which may have made something due

    def state_dict(self) -> State:
        return {
            "stop_reason": self.stop_reason,
            "evaluated_at": self.evaluation_cadence.done_at,
            "saved_at": self.checkpoint_cadence.done_at,
            "metric_names": self.metric_names.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.stop_reason = state["stop_reason"]
        self.evaluation_cadence.done_at = state["evaluated_at"]
        self.checkpoint_cadence.done_at = state["saved_at"]
        self.metric_names.load_state_dict(state.get("metric_names", {}))
