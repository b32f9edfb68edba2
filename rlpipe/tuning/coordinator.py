"""`rlpipe sweep`: the one process that owns a study, from reading the file to the winner."""

import logging
import secrets
import shlex
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlpipe.console.output import say, say_on_stderr
from rlpipe.console.summary import row
from rlpipe.core.errors import CannotWrite, ConfigError, DamagedFile, Exit, Interrupted
from rlpipe.core.files import read_json
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.secrets import HIDDEN, scrub, scrub_message
from rlpipe.core.text import counted
from rlpipe.core.trees import flatten
from rlpipe.store.provenance import provenance
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tracking.addresses import how_to_open, is_same_database, read_link
from rlpipe.tracking.tracker import Tracker
from rlpipe.tuning import continuation, spec
from rlpipe.tuning.cluster import DaskPool
from rlpipe.tuning.confirmation import Confirmation
from rlpipe.tuning.dispatch import Dispatcher
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.pools import LocalPool, Pool
from rlpipe.tuning.report import Report
from rlpipe.tuning.search import SweepFailed, Tuning
from rlpipe.tuning.study import open_database, open_journal, open_study

log = logging.getLogger(__name__)


def sweep(
    name: str, overrides: Sequence[str], command: Sequence[str], trust_code: bool = False
) -> tuple[int, StudyFolder]:
    """Runs or continues a study, and returns the exit code and the study's folder."""
    file = spec.load(name, overrides)
    folder = StudyFolder(file.spec.dir or Path("runs", f"sweep-{file.path.stem}"))
    folder.check_usable()
    warnings: list[str] = []
    if manifest := folder.read_manifest():
        file, warnings = continuation.with_stored_values(file, manifest)
    plan = Plan(file, command, manifest, trust_code)
    options, base = plan.spec, plan.base.config
    continuation.check_same_study(plan, folder)
    for warning in (*warnings, *plan.warnings):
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
            if folder.trial(known := len(study.get_trials(deepcopy=False))).exists():
                # New trials would reuse the numbers and run folders of those the storage lost.
                raise ConfigError(
                    f"{folder.path} has more trials than the {known} in {_storage(plan, folder)}. "
                    "Restore that, or start another study with dir=FOLDER."
                )
            report, dispatcher = Report(plan, study, folder), Dispatcher(plan, pool, interrupt)
            if _has_finished_before(plan, folder):
                report.keep_until_finished()
            report.write("running")
            if tracker:
                cleanup.callback(tracker.close)
                tracker.start()
            say(
                f"Sweeping {plan.name} in {folder.path}: {counted(options.trials, 'trial')} of "
                f"{counted(options.seeds, 'seed')}, {pool.size} at a time, "
                f"for {plan.objective.label}"
                f"{', lowest first' if plan.objective.sign < 0 else ''}."
            )
            tuning = Tuning(plan, study, storage, folder, dispatcher, report.on_finished)
            interrupt.set_time_limit(base.train.max_seconds)
            cleanup.callback(interrupt.set_time_limit, None)
            status, problem = _tune_and_confirm(plan, folder, tuning, dispatcher, report)
        report.write(status)
        if status == "finished":
            folder.write_manifest({"finishedWith": _settings(plan)})
            from rlpipe.tuning import plots  # Matplotlib is slow to import

            plots.draw(plan, study, folder.plots)
        if tracker:
            tracker.finish()
        say(_summary(plan, folder, report, status, problem, tracker is not None))
    if status == "failed":
        say_on_stderr(f"rlpipe: {problem}")
    codes = {"finished": Exit.OK, "interrupted": Exit.INTERRUPTED, "failed": Exit.CRASHED}
    return codes[status], folder


def _tune_and_confirm(
    plan: Plan, folder: StudyFolder, tuning: Tuning, dispatcher: Dispatcher, report: Report
) -> tuple[str, str | None]:
    """Runs the trials and confirms the winner. Returns the status, and what went wrong."""
    try:
        tuning.run(on_tick=report.refresh)
        report.write("running")
        if not (ranking := report.ranking()):
            raise SweepFailed(f"No trial completed. Each one's error is in {folder.report}.")
        if plan.spec.confirm.enabled:
            top = {trial.number: report.values(trial) for trial in ranking[: plan.spec.confirm.top]}
            report.confirmed = Confirmation(plan, folder.path, dispatcher).run(top)
    except Interrupted as interruption:
        return "interrupted", str(interruption)
    except CannotWrite as error:
        report.cannot_write = str(error)
        return "failed", str(error)
    except SweepFailed as error:
        return "failed", str(error)
    return "finished", None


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
    return plan.spec.model_dump(include={"trials", "sampler", "pruner", "confirm"})


def _has_finished_before(plan: Plan, folder: StudyFolder) -> bool:
    with suppress(DamagedFile):
        is_finished = read_json(folder.report, SWEEP_VERSION)["status"] == "finished"
        return is_finished and (folder.read_manifest() or {}).get("finishedWith") == _settings(plan)
    return False


def _storage(plan: Plan, folder: StudyFolder) -> str:
    return scrub(plan.spec.storage or str(folder.optuna_journal))


def _summary(
    plan: Plan, folder: StudyFolder, report: Report, status: str, problem: str | None, tracked: bool
) -> str:
    rows, path = report.rows(), shlex.quote(str(folder.path))
    if status == "finished":
        trust = " --trust-code" if plan.trust_code else ""
        hidden = [key for key, value in flatten(plan.base.public).items() if value == HIDDEN]
        rest = trust + "".join(f" {key}=SECRET" for key in hidden)
        rows.append(("Train it", f"python -m rlpipe train --config-dir {path} +exp=best{rest}"))
    elif status == "interrupted" or report.cannot_write:
        rows.append(("Continue", f"python -m {shlex.join(map(scrub_message, plan.command))}"))
    needs = "" if find_spec("optuna_dashboard") else "  # needs the dashboard extra"
    rows.append(("Study", f"optuna-dashboard {shlex.quote(_storage(plan, folder))}{needs}"))
    if tracked and (link := read_link(folder)):
        rows.append(("MLflow", how_to_open(link)))
    title = f"Interrupted: {problem}." if status == "interrupted" else f"{status.capitalize()}."
    return "\n".join([title, *(row(label, text) for label, text in rows)])
