"""One function per verb, each returning an exit code."""

import atexit
import gc
import json
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rlpipe.cli.guard import guarded
from rlpipe.console.output import answer, say, say_on_stderr
from rlpipe.core.errors import ConfigError, Exit
from rlpipe.core.imports import import_for_good
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.text import printable
from rlpipe.tracking.uploader_process import reusing_uploaders, start_uploader_early

if TYPE_CHECKING:
    from rlpipe.config.settings import Settings
    from rlpipe.envs.shape import Shape
    from rlpipe.runner.judging import Request


def run_train(options: Namespace) -> int:
    import_for_good("rlpipe.config.compose")
    from rlpipe.config.compose import Composer
    from rlpipe.config.foreign_code import foreign_code

    if options.jobs is not None and not options.multirun:
        raise ConfigError("--jobs goes with -m, as in: train -m seed=1,2,3,4 --jobs 2")
    composer = Composer(options.config_dir)
    if options.cfg:
        answer(composer.show(options.overrides, options.cfg, options.package, _look))
        return Exit.OK
    if options.package or options.resolve:
        raise ConfigError("--package and --resolve go with --cfg.")
    if options.multirun:
        from rlpipe.cli.multirun import multirun

        job = partial(_job, composer.config_dir, options.command, options.trust_code)
        with reusing_uploaders():
            return multirun(composer, options.overrides, job, options.command, options.jobs)
    settings = composer.settings(options.overrides)
    if not (foreign_code(settings.config) or options.trust_code):  # theirs may need finalising
        atexit.register(gc.freeze)  # collecting the libraries' objects would take 0.3 s more
    return _train(settings, options.command, options.trust_code)


def _look(settings: "Settings") -> "Shape":
    from rlpipe.runner.assembly.shapes import shape_of  # slow to import, and seldom needed

    return shape_of(settings)


def _train(settings: "Settings", command: Sequence[str], trust_code: bool) -> int:
    with reusing_uploaders():
        if settings.config.tracking.enabled:
            start_uploader_early()
        import_for_good("rlpipe.runner.invocation")
        from rlpipe.runner.invocation import train

        return train(settings, command, trust_code=trust_code).exit_code


def _job(
    config_dir: Path | None, command: Sequence[str], trust_code: bool, overrides: Sequence[str]
) -> int:
    """Trains one job of a multirun, perhaps in another process or on another machine."""

    def train_unless_signalled() -> int:
        from rlpipe.config.compose import Composer

        with catching_signals() as interrupt:
            if interrupt.signalled:
                return Exit.INTERRUPTED
            return _train(Composer(config_dir).job_settings(overrides), command, trust_code)

    return guarded(train_unless_signalled)


def run_init(options: Namespace) -> int:
    from rlpipe.cli.starter import create

    answer(create(options.dir.expanduser()))
    return Exit.OK


def run_check(options: Namespace) -> int:
    from rlpipe.config.compose import Composer
    from rlpipe.runner.checking import check

    return check(Composer(options.config_dir).settings(options.overrides), options.trust_code)


def run_resume(options: Namespace) -> int:
    from rlpipe.runner.stored import resume

    return resume(options.run, options.overrides, options.trust_code, options.command).exit_code


def run_eval(options: Namespace) -> int:
    from rlpipe.runner import judging

    gate, notes = judging.gate(_request(options))
    assert gate
    say(json.dumps(gate.to_json(), indent=2))
    for note in notes:
        say_on_stderr(f"Note: {note.message}")
    return gate.exit_code


def run_play(options: Namespace) -> int:
    from rlpipe.runner.watching import play

    play(_request(options), options.out)
    return Exit.OK


def _request(options: Namespace) -> "Request":
    from rlpipe.runner.judging import Request

    return Request(options.run, options.overrides, options.trust_code, options.config_dir)


def run_sweep(options: Namespace) -> int:
    from rlpipe.tuning.coordinator import sweep

    own = [f"config_dir={options.config_dir}"] if options.config_dir else []
    overrides = [*options.overrides, *own]
    return sweep(options.file, overrides, options.command, options.trust_code, options.started)[0]


def run_runs(options: Namespace) -> int:
    from rlpipe.console.run_table import run_table
    from rlpipe.store.overview import overviews

    root = _folder(options.dir or "runs")
    with catching_signals() as interrupt, interrupt.abandonable():
        runs = overviews(root) if options.dir or root.exists() else []
    if options.json:
        say(json.dumps([run.to_json() for run in runs], indent=2))
    elif runs:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 100
        say(run_table(runs, root, width))
        for problem in filter(None, (run.problem for run in runs)):
            say_on_stderr(f"Warning: {printable(problem)}")
    else:
        say(f"No runs in {printable(str(root))}.")
    return Exit.OK


def run_clean(options: Namespace) -> int:
    from rlpipe.cli.cleanup import clean_all

    if not options.dir:  # as an unset shell variable gives, which must not mean "everything here"
        raise ConfigError("Name the folder to clean.")
    with catching_signals() as interrupt, interrupt.abandonable():
        return clean_all(_folder(options.dir), delete=options.yes)


def _folder(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  `Path.expanduser` raises for ~nobody


def run_compare(options: Namespace) -> int:
    from rlpipe.analysis import tables
    from rlpipe.analysis.command import compare

    words = [options.run, *options.overrides]
    names = [word for word in words if not word.startswith("tracking.uri=")]
    uri = _only_the_uri([word for word in words if word not in names], "compare")
    report = options.report and options.report.expanduser()
    comparison = compare(names, options.by, options.metric, options.goal, report, uri)
    if report:
        say_on_stderr(f"Wrote {report}")
    answer(
        json.dumps(comparison.to_json(), indent=2) if options.json else tables.as_text(comparison)
    )
    return Exit.OK


def run_export(options: Namespace) -> int:
    from rlpipe.runner.exporting import export, export_to_sb3

    uri = _only_the_uri(options.overrides, "export")
    is_sb3 = options.format == "sb3" or (
        not options.format and options.out.suffix.lower() == ".zip"
    )
    write = export_to_sb3 if is_sb3 else export
    answer(write(options.run, options.out.expanduser(), uri, options.trust_code))
    return Exit.OK


def run_import_zoo(options: Namespace) -> int:
    from rlpipe.zoo.experiment import import_entry

    text, notes = import_entry(options.file.expanduser(), options.env_id, options.algo, options.sb3)
    answer(text)
    for note in () if sys.stdout.isatty() else notes:  # they are at the top of the text too
        say_on_stderr(f"Note: {note}")
    return Exit.OK


def _only_the_uri(overrides: Sequence[str], verb: str) -> str | None:
    given = dict(word.partition("=")[::2] for word in overrides)
    if given.keys() - {"tracking.uri"}:
        raise ConfigError(f"{verb} takes only tracking.uri=URI, and the flags in its --help.")
    return given.get("tracking.uri")


def run_sync(options: Namespace) -> int:
    from rlpipe.runner.stored import sync

    words = [options.run, *options.overrides]
    overrides = [word for word in words if "=" in word and not Path(word).is_dir()]

    def sync_one(run: str) -> int:
        if not sync(run, overrides):
            return Exit.CRASHED
        answer(f"Synced {run}")
        return Exit.OK

    with reusing_uploaders():
        codes = {guarded(sync_one, word) for word in words if word not in overrides}
    if not codes:
        raise ConfigError("Name the runs to sync.")
    return Exit.worst(codes)


def run_ui(options: Namespace) -> int:
    from rlpipe.tracking.addresses import resolve_uri
    from rlpipe.tracking.ui import serve

    serve(resolve_uri(_only_the_uri(options.overrides, "ui")), options.port)


def run_list(options: Namespace) -> int:
    from rlpipe.config.compose import Composer
    from rlpipe.tuning import spec

    for override, summary in (*Composer(options.config_dir).catalogue(), *spec.catalogue()):
        answer(f"{override:<28} {summary}".rstrip())
    return Exit.OK
