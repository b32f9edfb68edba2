"""What a worker does: take one seed of one trial up to a budget."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from rlpipe.config.settings import Settings
from rlpipe.core import secrets
from rlpipe.pipeline.run_folder import RunFolder
from rlpipe.runner.invocation import train
from rlpipe.tracking.journal import read_series


@dataclass(frozen=True)
class Job:
    settings: Settings
    command: tuple[str, ...]
    secrets: frozenset[str]  # for the worker to keep out of the files that it writes


@dataclass(frozen=True)
class Outcome:
    status: str  # a run's, or `lost` if its worker died
    is_over: bool = True  # whether a larger budget would train no further
    curve: list[tuple[int, float]] = field(default_factory=list)  # evaluation returns by step
    lowest: float | None = None  # return, in training or evaluation
    gate_mean: float | None = None
    error: str | None = None


@contextmanager
def muted() -> Iterator[None]:
    """For building parts whose warnings the plan has given once already."""
    names = ("build", "build_learner")
    loggers = [logging.getLogger(f"rlpipe.config.{name}") for name in names]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False


def run_job(job: Job) -> Outcome:
    """Safe to repeat: the run continues from its checkpoint, or just reports again."""
    for secret in job.secrets:
        secrets.remember(secret)
    try:
        folder = RunFolder(Path(str(job.settings.config.run.dir)))
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        # A cluster's worker may still be busy with this run, for a coordinator that was killed.
        with FileLock(folder.path.with_name(f".{folder.path.name}.lock")), muted():
            result = train(job.settings, job.command, quiet=True)
            curve = read_series(folder.journal, "eval/return")
    except Exception:
        return Outcome("failed", error=secrets.scrub_message(traceback.format_exc()))
    return Outcome(
        result.status,
        is_over=result.stop_reason != "budget",
        curve=curve,
        lowest=min([*result.episode_rewards, *(value for _, value in curve)], default=None),
        gate_mean=result.gate.mean if result.gate else None,
        error=result.error,
    )
