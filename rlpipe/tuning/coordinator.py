"""`rlpipe sweep`: the one process that owns a study, from reading the file to the winner."""

import logging
import math
import os
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from optuna.trial import FrozenTrial

from rlpipe.console.output import say, say_on_stderr
from rlpipe.core.disk import write_text
from rlpipe.core.errors import CannotWrite, ConfigError, DamagedFile, Exit, Interrupted
from rlpipe.core.files import read_json
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.secrets import scrub_message
from rlpipe.store.provenance import provenance
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tracking.addresses import is_same_database
from rlpipe.tracking.tracker import Tracker
from rlpipe.tuning import continuation, spec, standard, summary
from rlpipe.tuning.cluster import DaskPool
from rlpipe.tuning.confirmation import Confirmation
from rlpipe.tuning.dispatch import Dispatcher
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.pools import LocalPool, Pool
from rlpipe.tuning.report import Report
from rlpipe.tuning.search import SweepFailed, Tuning
from rlpipe.tuning.standings import Standings
from rlpipe.tuning.study import open_database, open_journal, open_study, storage_name
from rlpipe.tuning.timetable import Timetable, TooLittleTime

log = logging.getLogger(__name__)


def sweep(
    name: str,
    overrides: Sequence[str],
    command: Sequence[str],
    trust_code: bool = False,
    started: float | None = None,
) -> tuple[int, StudyFolder]:
    """Runs or continues a study, and returns the exit code and the study's folder.

    `name` is a sweep file, or the first override of a sweep without one. `max_seconds` counts from
    `started`, a time by `time.monotonic`.
    """
    started = started or time.monotonic()
    has_file = "=" not in name or os.path.exists(name)  # noqa: PTH110  It takes any length
    file = spec.load(name, overrides) if has_file else standard.load([name, *overrides])
    folder = StudyFolder(file.spec.dir or Path("runs", f"sweep-{file.name}"))
    folder.check_usable()
    warnings: list[str] = []
    if manifest := folder.read_manifest():
        file, warnings = continuation.with_stored_values(file, manifest)
    plan = Plan(file, command, manifest, trust_code)
    options, base = plan.spec, plan.base.config
    continuation.check_same_study(plan, folder)
    for warning in (*warnings, *plan.tasks[0].warnings):
        log.warning("%s", warning)
    with catching_signals() as interrupt, ExitStack() as cleanup:
        tracker = Tracker(folder, base.tracking.uri, interrupt) if base.tracking.enabled else None
        if tracker and options.storage and is_same_database(options.storage, tracker.uri):
            raise ConfigError(
                "storage: Optuna and MLflow cannot share a database, since each would take the "
                "other's schema version for its own. Give the study another."
            )
        database = open_database(options.storage) if options.storage else None
        size = options.workers
        pool: Pool = DaskPool(options.cluster, size) if options.cluster else LocalPool(size)
        with closing(pool):
            cleanup.enter_context(folder.locked())
            study_name = _write_manifest(plan, folder, tracker)
            storage = database or open_journal(folder.optuna_journal)
            study = open_study(plan, storage, study_name)
            _refuse_lost_trials(plan, folder, len(study.get_trials(deepcopy=False)))
            report, is_repeat = Report(plan, study, folder), _has_finished_before(plan, folder)
            timetable = Timetable(plan, pool.size, started, is_repeat)
            dispatcher = Dispatcher(plan, pool, interrupt, timetable)
            if is_repeat:
                report.keep_until_finished()
            report.write("running")
            if tracker:
                cleanup.callback(tracker.close)
                tracker.start()
            if plan.is_standard:
                write_text(folder.sweep_file, standard.as_file(plan))
            say(summary.opening(plan, folder, pool.size))

            def print_trial(trial: FrozenTrial) -> None:
                say(summary.trial_line(plan, report, trial))

            tuning = Tuning(plan, study, storage, folder, dispatcher, timetable, print_trial)
            interrupt.set_time_limit(base.train.max_seconds)
            cleanup.callback(interrupt.set_time_limit, None)
            # A repeat goes over the same trials and seeds, however long that takes.
            counts = (manifest or {}).get("confirmedOn") if is_repeat else None
            confirm = partial(
                Confirmation, plan, folder.path, dispatcher, timetable, seed_counts=counts
            )
            limit = 0 if is_repeat else options.trial_limit
            status, problem = _tune_and_confirm(plan, folder, tuning, limit, confirm, report)
        if status == "finished":
            _record_finished(plan, folder, report)
        else:
            report.write(status)
        if tracker:
            tracker.finish()
        if isinstance(problem, TooLittleTime):
            raise problem
        say(summary.closing(plan, folder, report, status, problem))
    if status == "failed":
        say_on_stderr(f"rlpipe: {problem}")
    codes = {"finished": Exit.OK, "interrupted": Exit.INTERRUPTED, "failed": Exit.CRASHED}
    return codes[status], folder


def _refuse_lost_trials(plan: Plan, folder: StudyFolder, known: int) -> None:
    """New trials would reuse the numbers and run folders of any that the storage has lost."""
    if folder.trial(known).exists():
        raise ConfigError(
            f"{folder.path} has more trials than the {known} in {storage_name(plan, folder)}. "
            "Restore that, or start another study with dir=FOLDER."
        )


def _tune_and_confirm(
    plan: Plan,
    folder: StudyFolder,
    tuning: Tuning,
    limit: float,
    confirm: Callable[[Standings], Confirmation],
    report: Report,
) -> tuple[str, Exception | None]:
    """Runs the trials and confirms the winner. Returns the status, and what went wrong."""
    try:
        tuning.run(limit, on_tick=report.refresh)
        report.write("running")
        if not (ranking := (standings := report.standings()).ranking()):
            raise SweepFailed(f"No trial completed. Each one's error is in {folder.report}.")
        if plan.spec.confirm.enabled:
            top = {trial.number: report.values(trial) for trial in ranking[: plan.spec.confirm.top]}
            report.confirmed = confirm(standings).run(top)
    except Interrupted as interruption:
        return "interrupted", interruption
    except CannotWrite as error:
        report.cannot_write = str(error)
        return "failed", error
    except (SweepFailed, TooLittleTime) as error:
        return "failed", error
    return "finished", None


def _record_finished(plan: Plan, folder: StudyFolder, report: Report) -> None:
    report.draw_lessons()
    report.write("finished")
    counts = report.confirmed.seed_counts if report.confirmed else None
    folder.write_manifest({"finishedWith": _settings(plan), "confirmedOn": counts})
    from rlpipe.tuning import plots  # Matplotlib is slow to import

    plots.draw(plan, report.standings(), report.importances, folder.plots)


def _write_manifest(plan: Plan, folder: StudyFolder, tracker: Tracker | None) -> str:
    """Writes `study.json`, and returns the study's name in Optuna."""
    continuation.check_same_study(plan, folder)  # again, now that the folder is locked
    config = plan.base.config
    fields: dict[str, Any] = {
        "tracking": {
            "experiment": config.tracking.experiment,
            "name": config.run.name or f"sweep-{plan.name}",
        },
        "tags": plan.base.public["run"]["tags"],
        "scoredBy": plan.objective.scored_by,
        "settings": _settings(plan),
        **continuation.record_origin(plan, folder.read_manifest() or {}),
    }
    if tracker:
        fields["trackingUri"] = tracker.public_uri
    if not folder.manifest.exists():
        # Unique in a shared database, and stored, since Hyperband's brackets depend on the name.
        suffix = f"-{secrets.token_hex(4)}" if plan.spec.storage else ""
        fields["studyName"] = plan.name + suffix
        fields["definition"] = plan.definition()
        fields["provenance"] = provenance(shlex.join(map(scrub_message, plan.command)))
    folder.write_manifest(fields)
    manifest = folder.read_manifest()
    assert manifest
    return str(manifest["studyName"])


def _settings(plan: Plan) -> dict[str, Any]:
    """What may differ from one command on a study to the next."""
    settings = plan.spec.model_dump(include={"sampler", "pruner", "confirm"})
    limits = {"trials": plan.spec.trial_limit, "max_seconds": plan.spec.max_seconds or math.inf}
    return settings | {key: limit for key, limit in limits.items() if limit < math.inf}


def _has_finished_before(plan: Plan, folder: StudyFolder) -> bool:
    with suppress(DamagedFile):
        is_finished = read_json(folder.report, SWEEP_VERSION)["status"] == "finished"
        return is_finished and (folder.read_manifest() or {}).get("finishedWith") == _settings(plan)
    return False
