"""`rlpipe sweep`: one process owns the study, and takes it from the file to the winner."""

import json
import secrets
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlpipe.config.schema import DEFAULTS
from rlpipe.core.errors import ConfigError, Exit, Interrupted
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.secrets import scrub, scrub_message
from rlpipe.core.trees import flatten
from rlpipe.pipeline.study_folder import StudyFolder
from rlpipe.sweep import spec
from rlpipe.sweep.cluster import DaskPool
from rlpipe.sweep.confirmation import Confirmation
from rlpipe.sweep.dispatch import Dispatcher
from rlpipe.sweep.plan import Plan
from rlpipe.sweep.pools import LocalPool, Pool
from rlpipe.sweep.report import Report
from rlpipe.sweep.study import open_database, open_journal, open_study
from rlpipe.sweep.tuning import Hopeless, Tuning
from rlpipe.tracking.addresses import directions, is_same_database, read_link
from rlpipe.tracking.console import say
from rlpipe.tracking.provenance import provenance
from rlpipe.tracking.summary import row
from rlpipe.tracking.tracker import Tracker


def sweep(name: str, overrides: Sequence[str], command: Sequence[str]) -> int:
    plan = Plan(spec.load(name, overrides), command)
    options, base = plan.spec, plan.base.config
    folder = StudyFolder(options.dir or Path("runs", f"sweep-{plan.name}"))
    folder.check_usable()
    _check_same_study(plan, folder)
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
                # New trials would take the numbers, and so the runs, of the forgotten ones.
                raise ConfigError(
                    f"{folder.path} has more trials than the {known} in {_storage(plan, folder)}. "
                    "Restore that, or start another study with dir=FOLDER."
                )
            report, dispatcher = Report(plan, study, folder), Dispatcher(plan, pool, interrupt)
            report.write("running")
            if tracker:
                cleanup.callback(tracker.close)
                tracker.start()
            say(
                f"Sweeping {plan.name} in {folder.path}: {options.trials} trials of "
                f"{options.seeds} seeds, {pool.size} at a time, for {options.objective}."
            )
            tuning = Tuning(plan, study, storage, folder, dispatcher, report.on_finished)
            interrupt.limit(base.train.max_seconds)
            cleanup.callback(interrupt.limit, None)
            status, problem = _stages(plan, folder, tuning, dispatcher, report)
        report.write(status)
        if status == "finished":
            from rlpipe.sweep import plots  # Matplotlib is slow to import

            plots.draw(plan, study, folder.plots)
        if tracker:
            tracker.finish()
        say(_summary(plan, folder, report, status, problem, tracker is not None))
    if status == "failed":
        print(f"rlpipe: {problem}", file=sys.stderr)
    return {"finished": Exit.OK, "interrupted": Exit.INTERRUPTED, "failed": Exit.CRASHED}[status]


def _stages(
    plan: Plan, folder: StudyFolder, tuning: Tuning, dispatcher: Dispatcher, report: Report
) -> tuple[str, str | None]:
    """The status, and what went wrong."""
    try:
        tuning.run(on_tick=report.refresh)
        report.write("running")
        if not (ranking := report.ranking()):
            raise Hopeless(f"No trial completed. Each one's error is in {folder.report}.")
        if plan.spec.confirm.enabled:
            top = {trial.number: report.values(trial) for trial in ranking[: plan.spec.confirm.top]}
            report.confirmed = Confirmation(plan, folder.path, dispatcher).run(top)
    except Interrupted as interruption:
        return "interrupted", str(interruption)
    except Hopeless as error:
        return "failed", str(error)
    return "finished", None


def _check_same_study(plan: Plan, folder: StudyFolder) -> None:
    if manifest := folder.read_manifest():
        defaults = flatten(DEFAULTS, "base.")  # a key that is newer than the study had its default
        stored = defaults | manifest["definition"]
        given = defaults | json.loads(json.dumps(plan.definition()))
        if changed := [key for key in stored | given if stored.get(key) != given.get(key)]:
            changes = ", ".join(f"{k} ({stored.get(k)}, now {given.get(k)})" for k in changed)
            raise ConfigError(
                f"The study in {folder.path} has other values for {changes}. "
                "Use those, or start another study with dir=FOLDER."
            )


def _write_manifest(plan: Plan, folder: StudyFolder, tracker: Tracker | None) -> str:
    """Returns the study's name in Optuna."""
    _check_same_study(plan, folder)  # again, now that no rival can be writing
    config = plan.base.config
    fields: dict[str, Any] = {
        "tracking": {
            "experiment": config.tracking.experiment,
            "name": config.run.name or f"sweep-{plan.name}",
        },
        "tags": plan.base.public["run"]["tags"],
        "settings": plan.spec.model_dump(include={"trials", "sampler", "pruner", "confirm"}),
    }
    if tracker:
        fields["trackingUri"] = tracker.public_uri
    if not folder.manifest.exists():
        # A database holds many studies. Hyperband's brackets follow the name, so it is kept.
        suffix = f"-{secrets.token_hex(4)}" if plan.spec.storage else ""
        fields["studyName"] = plan.name + suffix
        fields["definition"] = plan.definition()
        fields["provenance"] = provenance(shlex.join(map(scrub_message, plan.command)))
    folder.write_manifest(fields)
    manifest = folder.read_manifest()
    assert manifest
    return str(manifest["studyName"])


def _storage(plan: Plan, folder: StudyFolder) -> str:
    return scrub(plan.spec.storage or str(folder.optuna_journal))


def _summary(
    plan: Plan, folder: StudyFolder, report: Report, status: str, problem: str | None, tracked: bool
) -> str:
    rows, path = report.rows(), shlex.quote(str(folder.path))
    if status == "finished":
        rows.append(("Train it", f"python -m rlpipe train --config-dir {path} +exp=best"))
    elif status == "interrupted":
        rows.append(("Continue", f"python -m {shlex.join(map(scrub_message, plan.command))}"))
    needs = "" if find_spec("optuna_dashboard") else "  # needs the dashboard extra"
    rows.append(("Study", f"optuna-dashboard {shlex.quote(_storage(plan, folder))}{needs}"))
    if tracked and (link := read_link(folder)):
        rows.append(("MLflow", directions(link)))
    title = f"Interrupted: {problem}." if status == "interrupted" else f"{status.capitalize()}."
    return "\n".join([title, *(row(label, text) for label, text in rows)])
