"""`train -m --jobs N`: runs a multirun's jobs in N processes, and labels what each one prints."""

from collections import deque
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig

from rlpipe.cli.guard import guarded
from rlpipe.cli.launchers import Job, launch
from rlpipe.config.compose import Composer
from rlpipe.console.output import say, say_on_stderr
from rlpipe.core.errors import Exit
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.process_pool import STDERR, STDOUT, ProcessPool
from rlpipe.core.text import how_it_ended, printable
from rlpipe.tracking.uploader_process import reusing_uploaders

_POLL_SECONDS = 0.1
_LONGEST_LABEL = 24  # longer names would push the lines off the screen, so those jobs get numbers


class _Task(NamedTuple):
    number: int
    name: str
    label: str
    overrides: list[str]


class _Death(NamedTuple):
    exit_code: int

    def __str__(self) -> str:
        return f"rlpipe: this job's process {how_it_ended(self.exit_code)}. The other jobs go on."


def launch_in_parallel(
    config_dir: Path | None, master: DictConfig, job: Job, jobs: dict[str, list[str]], at_once: int
) -> dict[str, int]:
    """Runs `job` with each name's overrides, and returns each name's exit code."""
    waiting, running = deque(_tasks(jobs)), dict[object, _Task]()
    codes = dict.fromkeys(jobs, int(Exit.INTERRUPTED))  # which stands for a job that never starts
    work = partial(_run, config_dir, master, job)
    pool = ProcessPool[_Task, int | _Death](work, _Death, _show, around=reusing_uploaders)
    with catching_signals() as interrupt, closing(pool):
        is_stopping = False
        while running or waiting:
            if interrupt.signalled and not is_stopping:
                is_stopping = True
                waiting.clear()
                pool.interrupt()
            while waiting and len(running) < at_once:
                task = waiting.popleft()
                if task.name not in task.label:
                    _show(task, STDOUT, task.name)
                running[pool.submit(task)] = task
            for ticket, ending in pool.collect(_POLL_SECONDS):
                task = running.pop(ticket)
                if isinstance(ending, _Death):
                    _show(task, STDERR, str(ending))
                codes[task.name] = Exit.CRASHED if isinstance(ending, _Death) else ending
    return codes


def _tasks(jobs: dict[str, list[str]]) -> list[_Task]:
    are_short = max(map(len, jobs)) <= _LONGEST_LABEL
    labels = [f"[{name}]" if are_short else f"[job {n}]" for n, name in enumerate(jobs, 1)]
    width = max(map(len, labels))
    return [_Task(n, name, labels[n].ljust(width), jobs[name]) for n, name in enumerate(jobs)]


def _run(config_dir: Path | None, master: DictConfig, job: Job, task: _Task) -> int:
    """Runs one job in a worker, through the launcher of a serial multirun, so that it is alike."""
    loader = Composer(config_dir).loader
    return guarded(lambda: launch(loader, master, job, [task.overrides], task.number)[0])


def _show(task: _Task, stream: int, line: str) -> None:
    text = f"{task.label} {line.expandtabs()}"
    if stream == STDOUT:
        say(text)
    else:
        with suppress(OSError):  # an unwritable log must not stop the jobs
            say_on_stderr(printable(text))
