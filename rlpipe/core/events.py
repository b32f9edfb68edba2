"""What callbacks receive. Counts start at 1."""

import math
from collections.abc import Iterable, Mapping
from enum import Enum
from pathlib import Path
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from rlpipe.core.result import TrainResult


class Stop(Enum):
    STOP = "stop"


STOP: Final = Stop.STOP


class TrainingStartEvent(NamedTuple):
    run_dir: Path
    total_steps: int  # already taken: above 0 when the run continues
    episodes_completed: int
    seed: int
    backend: str


class StepEvent(NamedTuple):
    episode: int
    step: int
    total_steps: int
    reward: float
    loss: float | None
    did_train: bool
    exploration: float | None
    info: Mapping[str, Any] = MappingProxyType({})


class EpisodeEvent(NamedTuple):
    episode: int
    total_steps: int
    total_reward: float
    steps: int
    average_loss: float | None
    terminated: bool
    average_reward_recent: float
    elapsed: float
    metrics: Mapping[str, float] = MappingProxyType({})  # its task metrics


class EvaluationEvent(NamedTuple):
    total_steps: int
    mean_return: float
    best_return: float
    returns: tuple[float, ...]
    cut_off: int  # episodes that the step limit ended
    metrics: Mapping[str, float] = MappingProxyType({})  # each task metric's mean
    score: float = math.nan  # the mean of `eval.metric`. NaN if an episode lacks it
    best_score: float = math.nan


class CheckpointEvent(NamedTuple):
    total_steps: int
    path: Path


class TrainingEndEvent(NamedTuple):
    result: TrainResult


class Callback:
    """Override the hooks you need. Returning `rlpipe.STOP` ends training; the gate still runs."""

    def on_training_start(self, event: TrainingStartEvent) -> Stop | None:
        """Before the first step of each invocation."""

    def on_step(self, event: StepEvent) -> Stop | None:
        """After each environment step and the updates that it caused."""

    def on_episode(self, event: EpisodeEvent) -> Stop | None:
        """After each training episode."""

    def on_evaluation(self, event: EvaluationEvent) -> Stop | None:
        """After each evaluation."""

    def on_checkpoint(self, event: CheckpointEvent) -> Stop | None:
        """After a checkpoint has reached the disk."""

    def on_training_end(self, event: TrainingEndEvent) -> Stop | None:
        """After the gate, and also when the run was interrupted or diverged."""


HOOKS: Final = tuple(name for name in vars(Callback) if name.startswith("on_"))


class Hooks:
    """Sends events to the callbacks that override their hook."""

    def __init__(self, callbacks: Iterable[Callback]) -> None:
        callbacks = list(callbacks)
        self._listeners = {
            hook: [
                method
                for method in (getattr(callback, hook) for callback in callbacks)
                if getattr(method, "__func__", None) is not getattr(Callback, hook)
            ]
            for hook in HOOKS
        }

    def has_listeners(self, hook: str) -> bool:
        return bool(self._listeners[hook])

    def emit(self, hook: str, event: Any) -> bool:
        """Tells every listener, and returns whether any of them asked to stop."""
        stop = False
        for listener in self._listeners[hook]:
            if listener(event) is STOP:
                stop = True
        return stop
