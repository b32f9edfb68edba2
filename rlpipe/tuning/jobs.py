"""A sweep worker's job: to train one seed of one trial up to a budget."""

import logging
import math
import re
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from rlpipe.config.schema import Config
from rlpipe.config.settings import Settings
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.core import secrets
from rlpipe.core.errors import CannotWrite, ConfigError, Interrupted
from rlpipe.core.progress import Budget
from rlpipe.core.result import TrainResult
from rlpipe.envs import factories
from rlpipe.evaluation.criterion import Criterion
from rlpipe.runner.invocation import train
from rlpipe.store.journal import read_series
from rlpipe.store.run_folder import DISK_FULL, RunFolder
from rlpipe.trainers.function import registry


@dataclass(frozen=True)
class Job:
    settings: Settings
    command: tuple[str, ...]
    secrets: frozenset[str]  # for the worker to keep out of the files that it writes
    pause_at: Budget  # the end of the rung
    factory: bytes = b""  # the environment's, if a script or a notebook defines it
    loop: bytes = b""  # likewise, the function of `trainer=function`
    trust_code: bool = False
    home: str = "."  # where to work, which for a script is `{here}`


@dataclass(frozen=True)
class Outcome:
    status: str  # the run's status, `lost` if its worker died, or `unwritable`
    is_over: bool = True  # whether a larger budget would train no further
    curve: list[tuple[int, float]] = field(default_factory=list)  # `eval.metric`, by step
    lowest: float | None = None  # its lowest merit, in training, evaluation or the gate
    gate_mean: float | None = None  # NaN if the gate ran, but an episode lacked the metric
    error: str | None = None
    is_whole: bool = False  # it could not be paused, and so ran through all the rungs
    training_score: float | None = None
    seconds_so_far: float = 0.0  # of training and its evaluations
    seconds: float = 0.0  # what it would take to the end of the budget, at that pace
    met: frozenset[str] = frozenset()  # the metrics whose `gate.require` its policy meets

    @property
    def is_unscored(self) -> bool:
        """Whether it finished without a finite value of `eval.metric` to be scored by."""
        is_lacking = not self.curve if self.gate_mean is None else math.isnan(self.gate_mean)
        return self.status == "finished" and is_lacking

    @property
    def has_diverged(self) -> bool:
        return self.status == "diverged"

    @property
    def has_crashed(self) -> bool:
        return self.status in ("failed", "lost")


def scored_by(config: Config) -> str:
    """What scores a trial: `evaluations`, the `gate` on its last policy, or `training`."""
    if "eval.every" not in lacked_by(config.trainer.name):
        return "evaluations"
    is_gated = config.trainer.gives_policy and config.gate.episodes
    return "training" if config.trainer.is_script and not is_gated else "gate"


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
    if job.factory:
        factories.unpack(job.factory)
    if job.loop:
        registry.unpack(job.loop)
    folder = RunFolder(Path(str(job.settings.config.run.dir)))
    try:
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        # A cluster's worker may still be busy with this run, for a coordinator that was killed.
        with FileLock(folder.path.with_name(f".{folder.path.name}.lock")), without_setup_warnings():
            return _train(job, folder)
    except OSError as error:
        return Outcome("unwritable", error=secrets.scrub_message(str(error)))


def _train(job: Job, folder: RunFolder) -> Outcome:
    config = job.settings.config
    criterion = Criterion(config.eval.metric, config.eval.goal)
    is_by_training = scored_by(config) == "training"
    try:
        with chdir(job.home):
            result = train(
                job.settings,
                job.command,
                quiet=True,
                trust_code=job.trust_code,
                pause_at=job.pause_at,
            )
        key = "episode/return" if is_by_training else criterion.curve_key
        curve = sorted(read_series(folder.journal, key), key=lambda point: point[0])
    except Interrupted:
        return Outcome("interrupted")
    except Exception as error:
        trace = traceback.format_exc()
        if obstacle := _obstacle_to_writing(error, trace, folder):
            return Outcome("unwritable", error=secrets.scrub_message(obstacle))
        return Outcome("failed", error=secrets.scrub_message(trace))
    if is_by_training and result.status == "finished" and result.training_score is None:
        return Outcome("failed", error=" ".join(note.message for note in result.notes))
    gate_mean = criterion.of_gate(result.gate) if result.gate else None
    if not criterion.is_return:
        episodes = [x for _, x in read_series(folder.journal, f"episode/info/{criterion.metric}")]
    elif config.trainer.is_script and not is_by_training:
        episodes = []  # the script's own figures may be on any scale
    else:
        episodes = result.episode_rewards
    values = [*episodes, *(x for _, x in curve), math.nan if gate_mean is None else gate_mean]
    is_fixed = config.trainer.name == "fixed"
    return Outcome(
        result.status,
        is_over=result.stop_reason != "budget",
        curve=curve,
        lowest=min(map(criterion.merit, filter(math.isfinite, values)), default=None),
        gate_mean=gate_mean,
        error=result.error,
        is_whole=result.status == "finished" and (is_fixed or not folder.step_checkpoints()),
        training_score=result.training_score if is_by_training else None,
        seconds_so_far=result.summary.total_time,
        seconds=result.summary.total_time / _share_done(config, result),
        met=frozenset(_requirements_met(config, result, folder)),
    )


def _share_done(config: Config, result: TrainResult) -> float:
    """How much of its training is behind it."""
    if result.status != "interrupted" and result.stop_reason != "budget":
        return 1.0
    budget, counts = config.train.budget, (result.total_transitions, result.episodes_completed)
    limits = budget.steps, budget.episodes
    share = max(count / limit for count, limit in zip(counts, limits, strict=True) if limit)
    return min(share, 1.0) if share and scored_by(config) == "evaluations" else 1.0


def _requirements_met(config: Config, result: TrainResult, folder: RunFolder) -> Iterator[str]:
    """By the gate's verdict, or else by the mean of the evaluation that chose the policy."""
    for name, bounds in config.gate.require.items() if result.status == "finished" else ():
        if result.gate:
            is_met = result.gate.metrics[name].verdict == "passed"
        else:
            means = dict(read_series(folder.journal, f"eval/info/{name}"))
            mean = means.get(result.policy_step or 0, math.nan)
            is_met = (bounds.min is None or mean >= bounds.min) and (
                bounds.max is None or mean <= bounds.max
            )
        if is_met:
            yield name


def _obstacle_to_writing(error: Exception, trace: str, folder: RunFolder) -> str | None:
    """Why the run could not write, if that and not its config is what stopped it."""
    if isinstance(error, CannotWrite):
        return str(error.__cause__ or error)
    # In the text, since the error may have been wrapped, or have come from a child process.
    if full := re.search(rf"\[Errno ({'|'.join(map(str, DISK_FULL))})\].*", trace):
        return full[0]
    try:  # `train` reports an unusable folder as bad input, but here the sweep chose it
        folder.check_usable()
        with folder.locked():
            return None
    except (CannotWrite, ConfigError, OSError) as refusal:
        return str(refusal).removeprefix(f"{folder.KEY}: ").partition(". ")[0]


def last_line(error: str) -> str:
    """The exception of a traceback, without its stack."""
    return re.split(r"\n  .*\n(?=\S)", error.strip())[-1].splitlines()[0]
