"""Prints a run's progress while it trains."""

import sys
import time
from typing import TYPE_CHECKING

from rlpipe.console.output import say
from rlpipe.console.summary import cut_off_note
from rlpipe.core.events import Callback, EpisodeEvent, EvaluationEvent, TrainingStartEvent
from rlpipe.core.progress import Budget, Progress
from rlpipe.core.text import return_text

if TYPE_CHECKING:
    from rlpipe.console.progress_bar import ProgressBar


class TrainingLog(Callback):
    """A progress bar on a terminal, and plain lines anywhere else."""

    def __init__(
        self,
        title: str,
        progress: Progress,
        budget: Budget,
        log_frequency: int,
        is_limited: bool,
        metric: str,
    ) -> None:
        """`is_limited`: evaluation has a step limit that is not the environment's own."""
        self._is_limited, self._metric = is_limited, metric
        self._title = title
        self._progress = progress
        self._budget = budget
        self._log_frequency = log_frequency
        self._bar: ProgressBar | None = None
        self._loss: float | None = None
        self._last_step = 0
        self._last_time = time.monotonic()

    def on_training_start(self, event: TrainingStartEvent) -> None:
        self._last_step, self._last_time = event.total_steps, time.monotonic()
        verb = f"Continuing from step {event.total_steps:,}:" if event.total_steps else "Training"
        verb = "Judging" if event.backend == "fixed" else verb
        backend = f", {event.backend} backend" if event.backend in ("fused", "torch") else ""
        say(f"{verb} {self._title}, seed {event.seed}{backend}, in {event.run_dir}")
        if sys.stdout.isatty():
            from rlpipe.console.progress_bar import ProgressBar

            self._bar = ProgressBar(self._progress, self._budget)
            self._bar.start()

    def on_episode(self, event: EpisodeEvent) -> None:
        if event.average_loss is not None:  # most of PPO's episodes hold no update
            self._loss = event.average_loss
        if self._bar is None and event.episode % self._log_frequency == 0:
            now = time.monotonic()
            speed = (event.total_steps - self._last_step) / (now - self._last_time)
            self._last_step, self._last_time = event.total_steps, now
            loss = "-" if self._loss is None else f"{self._loss:.3g}"
            latest, recent = map(return_text, (event.total_reward, event.average_reward_recent))
            say(
                f"step {event.total_steps:>9,}  episode {event.episode:>5,}  "
                f"return {latest:>8}  last 100 {recent:>8}  "
                f"loss {loss:>8}  {speed:>6,.0f} steps/s"
            )

    def on_evaluation(self, event: EvaluationEvent) -> None:
        cut_off = cut_off_note(event.cut_off, len(event.returns)) if self._is_limited else ""
        scores = f"{return_text(event.mean_return)} (best {return_text(event.best_score)})"
        if self._metric != "return":
            score = f"{self._metric} {event.score:.4g} (best {event.best_score:.4g})"
            scores = f"{score}, return {return_text(event.mean_return)}"
        say(f"step {event.total_steps:>9,}  evaluation {scores}{cut_off}")

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
