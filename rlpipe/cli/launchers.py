"""Runs Hydra's launchers so that they pass signals on, requeue, and leave no process behind."""

import gc
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from rlpipe.cli import parent_watch
from rlpipe.console.output import say
from rlpipe.core.errors import ConfigError, Interrupted
from rlpipe.core.interrupts import Interrupt, catching_signals
from rlpipe.core.secrets import scrub
from rlpipe.core.trees import flatten

Job = Callable[[Sequence[str]], int]  # overrides in, exit code out
_ON_THIS_MACHINE = ("JoblibLauncher", "LocalLauncher")
_BASIC_BATCH = 10


def launch(
    loader: ConfigLoader, master: DictConfig, job: Job, jobs: list[list[str]], first: int = 0
) -> list[int]:
    """Runs `job` with each list of overrides, numbered from `first`. Returns the exit codes."""
    package, _, kind = master.hydra.launcher._target_.rpartition(".")
    if by_submitit := "submitit" in package:
        _refuse_credentials(master, jobs)
    with catching_signals() as interrupt, ExitStack() as stack:
        is_local = kind in _ON_THIS_MACHINE
        lock_file = stack.enter_context(parent_watch.parent_lock()) if is_local else None
        launcher: Any = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(loader, Callbacks(master)),
            task_function=partial(_task, job, lock_file, by_submitit),
            config=master,
        )
        if kind == "JoblibLauncher":  # a worker that gets no job must watch the parent too
            launcher.joblib.update(initializer=parent_watch.watch_parent, initargs=(lock_file,))
        if kind == "BasicLauncher" or lock_file:
            interrupt.check()
        else:  # the jobs belong to a scheduler, so a signal ends only the wait for them
            stack.enter_context(interrupt.abandonable())
        try:
            # Hydra keeps each job's whole config until all that it was given have ended.
            at_once = _BASIC_BATCH if kind == "BasicLauncher" else len(jobs)
            return [
                done.return_value
                for start in range(0, len(jobs), at_once)
                for done in launcher.launch(jobs[start : start + at_once], first + start)
            ]
        except Exception as error:
            if interrupt.signalled:  # a signal can kill a worker that is still starting
                raise Interrupted("signal") from error
            raise


def _task(job: Job, lock_file: str | None, by_submitit: bool, _: DictConfig) -> int:
    gc.collect()  # the last job's parts refer to each other, and would pile up
    with ExitStack() as stack:
        if lock_file:
            parent_watch.watch_parent(lock_file)
        if by_submitit:
            stack.enter_context(_requeue_after_saving(stack.enter_context(catching_signals())))
        return job(HydraConfig.get().overrides.task)


@contextmanager
def _requeue_after_saving(interrupt: Interrupt) -> Iterator[None]:
    """Defers submitit's requeue handler until the run is saved, or it would exit mid-step."""
    requeue: Any = signal.signal(signal.SIGUSR2, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR2, requeue)
    if signal.SIGUSR2 in interrupt.received and callable(requeue):
        try:
            requeue(signal.SIGUSR2, None)
        except RuntimeError as refusal:  # out of requeues: the job's own exit code stands
            say(str(refusal))


def _refuse_credentials(master: DictConfig, jobs: list[list[str]]) -> None:
    raw: Any = OmegaConf.to_container(master)
    in_files = (f"{key}={value}" for key, value in flatten(raw).items() if value is not None)
    for line in (*(line for overrides in jobs for line in overrides), *in_files):
        if scrub(line) != line:
            raise ConfigError(
                f"{line.partition('=')[0]} holds a credential, which submitit would write to "
                "its job files. Use ${oc.env:NAME}, or MLFLOW_TRACKING_URI for tracking."
            )
