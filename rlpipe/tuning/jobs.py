"""A sweep worker's job: to train one seed of one trial up to a budget."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from rlpipe.config.settings import Settings
from rlpipe.core import secrets
from rlpipe.runner.invocation import train
from rlpipe.store.journal import read_series
from rlpipe.store.run_folder import RunFolder


@dataclass(frozen=True)
class Job:
    settings: Settings
    command: tuple[str, ...]
    secrets: frozenset[str]  # for the worker to keep out of the files that it writes


@dataclass(frozen=True)
class Outcome:
    status: str  # the run's status, or `lost` if its worker died
    is_over: bool = True  # whether a larger budget would train no further
    curve: list[tuple[int, float]] = field(default_factory=list)  # evaluation returns by step
    lowest: float | None = None  # the lowest return, in training or evaluation
    gate_mean: float | None = None
    error: str | None = None


@contextmanager
def without_setup_warnings() -> Iterator[None]:
    """Silences warnings about environments and backends, which `Plan` has already given once."""
    names = ("environments", "backend")
    loggers = [logging.getLogger(f"rlpipe.runner.assembly.{name}") for name in names]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False


def run_job(job: Job) -> Outcome:
    """Trains the job's run. Safe to repeat: it resumes from its checkpoint, or reports again."""
    for secret in job.secrets:
        secrets.remember(secret)
    try:
        folder = RunFolder(Path(str(job.settings.config.run.dir)))
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        # A cluster's worker may still be busy with this run, for a coordinator that was killed.
        with FileLock(folder.path.with_name(f".{folder.path.name}.lock")), without_setup_warnings():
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
