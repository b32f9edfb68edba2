"""`train -m`: trains every combination of the swept values, each in a subfolder."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.types import Override
from hydra.types import RunMode

from rlpipe.cli.launchers import Job, launch
from rlpipe.cli.parallel import launch_in_parallel
from rlpipe.config.compose import Composer
from rlpipe.config.limits import MAX_JOBS
from rlpipe.config.overrides import lines, literal, parse
from rlpipe.config.redaction import escape
from rlpipe.console.output import say
from rlpipe.core.errors import ConfigError, Exit, Interrupted
from rlpipe.core.limits import MAX_PROCESSES
from rlpipe.core.secrets import scrub, scrub_message
from rlpipe.core.text import counted
from rlpipe.runner.continuation import new_folder
from rlpipe.store.run_folder import RunFolder


def multirun(
    composer: Composer,
    overrides: Sequence[str],
    job: Job,
    command: Sequence[str],
    at_once: int | None,
) -> int:
    """Runs the grid, and returns its worst exit code. `at_once` is `--jobs`."""
    given = parse(overrides, multirun=True, loader=composer.loader)
    # Before composing too, which would ask for a launcher to be installed only to refuse it.
    _check_jobs(at_once, [o.value() for o in given if o.key_or_group == "hydra/launcher"])
    for_hydra = [override for override in given if override.is_hydra_override()]
    fixed = [override for override in given if not override.is_sweep_override()]
    if any(o.is_sweep_override() and composer.is_group(o.key_or_group) for o in given):
        # Other keys may exist only in the swept files, and Hydra's own node needs none of them.
        fixed = [o for o in fixed if o.is_hydra_override() or composer.is_group(o.key_or_group)]
    master = composer.compose(fixed, RunMode.MULTIRUN)
    _check_jobs(at_once, [master.hydra.runtime.choices["hydra/launcher"]])
    if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise ConfigError("hydra/sweeper: -m runs a plain grid.")
    in_file = [f"{key}={value}" for key, value in (master.hydra.sweeper.params or {}).items()]
    varied = [*parse(in_file, multirun=True, loader=composer.loader), *given]
    varied = [override for override in varied if not override.is_hydra_override()]
    swept = {o.get_key_element() for o in varied if o.is_sweep_override()}
    combinations = _combinations(varied)

    whole = [lines(for_hydra) + combination for combination in combinations]
    _compose_each_choice(composer, whole)
    root = _root(composer, whole, swept)
    names = [_subfolder([o for o in c if o.partition("=")[0] in swept]) for c in combinations]
    # Hydra composes each job anew, and would make a `multirun` folder of its own for it.
    in_root = f"hydra.sweep.dir={literal(str(root))}"
    jobs = [
        [*combination, f"run.dir={literal(str(root / name))}", in_root]
        for combination, name in zip(combinations, names, strict=True)
    ]

    master.hydra.sweep.dir = escape(str(root))
    master.hydra.mode = RunMode.MULTIRUN
    task = partial(_task, job, _searchpath(for_hydra))
    try:
        if at_once and at_once > 1 and len(jobs) > 1:
            named = dict(zip(names, jobs, strict=True))  # a value given twice is still one run
            say(_opening(len(named), at_once, command, root))
            by_name = launch_in_parallel(composer.config_dir, master, task, named, at_once)
            codes = [by_name[name] for name in names]
        else:
            codes = launch(composer.loader, master, task, jobs)
    except Interrupted:
        say(_continuation(command, root))
        raise
    say(f"Jobs in {root}:")
    for name, code in zip(names, codes, strict=True):
        say(f"  {name}  exit {code} ({Exit(code).name.lower().replace('_', ' ')})")
    if Exit.INTERRUPTED in codes:
        say(_continuation(command, root))
    with suppress(OSError):
        root.rmdir()  # empty if every job was refused
    return Exit.worst(codes)


def _check_jobs(at_once: int | None, launchers: Sequence[object]) -> None:
    if at_once is None:
        return
    if not 1 <= at_once <= MAX_PROCESSES:
        raise ConfigError(f"--jobs takes a number from 1 to {MAX_PROCESSES}, not {at_once}.")
    if any(launcher != "basic" for launcher in launchers):
        raise ConfigError("--jobs and hydra/launcher both say how to run the jobs. Give only one.")


def _opening(count: int, at_once: int, command: Sequence[str], root: Path) -> str:
    text = f"Running {counted(count, 'job')}, {min(at_once, count)} at a time, in {root}"
    if any(word.startswith("run.dir=") for word in command):
        return text
    return f"{text}\nIf they are killed, repeat the command with that folder as run.dir."


def _task(job: Job, searchpath: list[str], overrides: Sequence[str]) -> int:
    return job([*overrides, *searchpath])


def _continuation(command: Sequence[str], root: Path) -> str:
    words = [scrub_message(word) for word in command if not word.startswith("run.dir=")]
    words.append(f"run.dir={literal(str(root))}")
    return f"Continue all jobs with: python -m {shlex.join(words)}"


def _searchpath(overrides: Sequence[Override]) -> list[str]:
    return lines([o for o in overrides if o.key_or_group == "hydra.searchpath"])


def _combinations(overrides: list[Override]) -> list[list[str]]:
    count = 1
    for override in filter(Override.is_sweep_override, overrides):
        if not override.is_discrete_sweep():
            raise ConfigError(f"{override.input_line}: -m needs a list of values, or a range().")
        count *= sum(1 for _ in zip(override.sweep_iterator(), range(MAX_JOBS + 1), strict=False))
    if not 0 < count <= MAX_JOBS:
        raise ConfigError(f"-m runs from 1 to {MAX_JOBS:,} jobs.")
    deleted = [str(o.input_line) for o in overrides if o.is_delete()]
    grid = BasicSweeper.split_arguments([o for o in overrides if not o.is_delete()], None)[0]
    return [[*combination, *deleted] for combination in grid]


def _compose_each_choice(composer: Composer, jobs: list[list[str]]) -> None:
    """Composes each choice of config groups now, since a failure in a launcher ends the grid."""

    def chooses(line: str) -> bool:
        return composer.is_group(line.lstrip("+~").partition("=")[0])

    for overrides in {tuple(filter(chooses, job)): job for job in jobs}.values():
        composer.job(overrides)


def _root(composer: Composer, jobs: list[list[str]], swept: set[str]) -> Path:
    """The parent folder of all jobs, from the first valid job's config. Raises if none is valid."""
    if "run.dir" in swept:
        raise ConfigError("run.dir takes one folder. Each job gets a subfolder of it.")
    errors = []
    for overrides in jobs:
        try:
            config = composer.job_settings(overrides).config
        except ConfigError as error:
            errors.append(error)
            continue
        folder = RunFolder(config.run.dir or new_folder("multirun"))
        if folder.manifest.exists() or folder.path.is_file():
            raise ConfigError(f"run.dir: {folder.path} is a run or a file. Choose another for -m.")
        return folder.path
    raise errors[0]


def _subfolder(choices: Sequence[str]) -> str:
    """A job's folder name, made of its swept values, so that adding or reordering moves no job."""
    name = ",".join(sorted(choice.lstrip("+") for choice in choices)) or "job"
    safe = re.sub(r"[^\w=,.\-]", "_", scrub(name))[:120]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
