"""Reinforcement-learning experiments. The public API is `__all__` and `rlpipe.plugins`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlpipe.core.errors import ConfigError
from rlpipe.core.events import (
    STOP,
    Callback,
    CheckpointEvent,
    EpisodeEvent,
    EvaluationEvent,
    StepEvent,
    TrainingEndEvent,
    TrainingStartEvent,
)
from rlpipe.core.result import TrainResult
from rlpipe.core.user_log import log

if TYPE_CHECKING:
    from rlpipe.api import compare, evaluate, load_metrics, load_policy, sweep, train

# The command leaves this until later, so that its --help does not wait for NumPy and Gymnasium.
if not (Path(sys.argv[0]).name == "rlpipe" or (sys.argv[0] == "-m" and "rlpipe" in sys.orig_argv)):
    from rlpipe import envs  # noqa: F401  registers our environments

__version__ = "0.2.0"
__all__ = [
    "STOP",
    "Callback",
    "CheckpointEvent",
    "ConfigError",
    "EpisodeEvent",
    "EvaluationEvent",
    "StepEvent",
    "TrainResult",
    "TrainingEndEvent",
    "TrainingStartEvent",
    "compare",
    "evaluate",
    "load_metrics",
    "load_policy",
    "log",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rlpipe --help` does not wait for them.
    if name in __all__:
        from rlpipe import api

        return getattr(api, name)
    raise AttributeError(f"module 'rlpipe' has no attribute {name!r}")
