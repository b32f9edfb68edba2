"""Copies a sweep to MLflow: a parent run for the study, with a child run for each trial."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from rlpipe.core.files import read_json
from rlpipe.core.trees import flatten
from rlpipe.store.run_folder import RunFolder
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tracking import artifacts, records, store, study_page, views
from rlpipe.tracking.outcome import Outcome

_PARENT_TAG, _NUMBER_TAG = "mlflow.parentRunId", "rlpipe.trial"
_WINNER_TAG = "rlpipe.winner"
_TRIAL_STATUSES = {"complete": "FINISHED", "pruned": "FINISHED", "failed": "FAILED"}
_STUDY_STATUSES = {"finished": "FINISHED", "failed": "FAILED"}


class StudyMirror:
    """Sends a sweep's trials, files and outcome to MLflow.

    A trial's points are stamped with its end time, so MLflow drops any that are sent again.
    """

    def __init__(
        self, folder: StudyFolder, client: MlflowClient, on_progress: Callable[[], None]
    ) -> None:
        self._folder = folder
        self._client = client
        self._on_progress = on_progress
        self._parent, manifest = records.link_run(folder, client)
        self.run_id: str = self._parent.info.run_id
        tags = {**manifest["tags"], **flatten(manifest["provenance"], "rlpipe.")}
        tags |= flatten(manifest["settings"], "rlpipe.sweep.")  # tags, since these may change
        client.log_batch(
            self.run_id, params=records.params(manifest["definition"]), tags=records.tags(tags)
        )
        definition = manifest["definition"]
        params = [key.removeprefix("params.") for key in definition if key.startswith("params.")]
        is_timed = definition["objective"].endswith("_to_threshold")
        lowest_first = is_timed or definition.get("base.eval.goal") == "min"
        metric = definition.get("base.eval.metric", "return")
        self._curve_key = records.key(
            "eval/return" if metric == "return" else f"eval/info/{metric}"
        )
        if (scored_by := manifest.get("scoredBy")) == "training":
            self._curve_key = "episode/return"
        self._scored_by = {"rlpipe.scored_by": scored_by}
        client.log_batch(self.run_id, tags=records.tags(self._scored_by))
        keys = [records.key(key) for key in params]
        self._view_tag = partial(
            views.trials_view_tag, self.run_id, manifest["tracking"]["name"], keys, lowest_first
        )
        rows = {"Sweep of": ", ".join(params), "Began with": manifest["provenance"]["command"]}
        if scored_by == "training":
            rows = {"Scores": "training returns, by the script's own figures", **rows}
        self._about, self._outcome = rows, Outcome(client, self.run_id, ("best/", "baseline/"))
        self._has_news = False  # of trials that MLflow lacked
        self._shown: dict[str, str] = {}  # the rows of the description, while the sweep runs
        self._winners: set[int] = set()  # the trials that are tagged as such
        self._children: dict[int, str] = {}
        self._running: set[int] = set()
        self._ended: set[int] = set()
        query = f"tags.`{_PARENT_TAG}` = '{self.run_id}'"
        for child in store.search(client, self._parent.info.experiment_id, query):
            number = int(child.data.tags[_NUMBER_TAG])
            self._children[number] = child.info.run_id
            if child.info.status in _TRIAL_STATUSES.values():
                self._ended.add(number)
            if _WINNER_TAG in child.data.tags:
                self._winners.add(number)

    def _report(self) -> dict[str, Any]:
        return read_json(self._folder.report, SWEEP_VERSION)

    def send_metrics(self) -> None:
        report = self._report()
        if report["status"] == "running":
            if self._shown != (rows := study_page.outcome_rows(report)):
                self._send_standing(report)
                self._client.update_run(self.run_id, "RUNNING")
                self._shown = rows
            records.keep_duration_current(self._client, self._parent)
        for trial in report["trials"]:
            number = trial["number"]
            if number in self._ended or (trial["state"] == "running" and number in self._running):
                continue
            if number not in self._children:
                tags = {_PARENT_TAG: self.run_id, _NUMBER_TAG: str(number)}
                experiment, name = self._parent.info.experiment_id, f"trial-{number}"
                started_at = self._started_at(number)
                with store.without_retries():
                    child = self._client.create_run(experiment, started_at, tags, name)
                self._children[number] = child.info.run_id
            self._send_trial(trial, self._children[number])
            self._has_news = True
            self._on_progress()

    def _started_at(self, number: int) -> int | None:
        folders = map(RunFolder, self._folder.trial(number).glob("[!.]*/"))
        manifests = [folder.read_manifest() or {} for folder in folders]
        return min((own["createdAt"] for own in manifests if "createdAt" in own), default=None)

    def _send_trial(self, trial: dict[str, Any], run_id: str) -> None:
        client, number, state = self._client, trial["number"], trial["state"]
        params = records.params(trial["params"])
        notes = {f"rlpipe.{key}": trial.get(key) for key in ("state", "seeds", "error", "diverged")}
        notes |= self._scored_by | {"rlpipe.values": study_page.short_values(trial["params"])}
        if state == "running":
            client.log_batch(run_id, params=params, tags=records.tags(notes))
            client.update_run(run_id, "RUNNING")
            self._running.add(number)
            return
        record = read_json(self._folder.trial_record(number), SWEEP_VERSION)
        time = record["time"]
        points = [Metric(self._curve_key, value, time, step) for step, value in record["curve"]]
        if trial["value"] is not None:
            points.append(Metric("trial/value", trial["value"], time, trial["rungs"]))
        client.log_batch(run_id, points, params, records.tags(notes))
        if record["traceback"]:
            with tempfile.TemporaryDirectory() as scratch:
                (file := Path(scratch, "traceback.txt")).write_text(record["traceback"], "utf-8")
                self._artifacts(client.get_run(run_id)).log_artifact(str(file))
        if state == "complete":
            client.log_batch(self.run_id, [Metric("study/value", trial["value"], time, number)])
        client.set_terminated(run_id, _TRIAL_STATUSES[state], time)
        self._running.discard(number)
        self._ended.add(number)

    def send_files(self, is_last: bool) -> None:
        folder = self._folder
        # Plots are drawn when a sweep finishes, so any others are of an earlier ending.
        plots = [*folder.plots.glob("*.png")]
        if plots and self._report()["status"] != "finished":
            plots = []
            with suppress(Exception):  # the user may not be allowed to, and each store says so
                self._artifacts(self._parent).delete_artifacts(folder.plots.name)
        for path in (folder.manifest, folder.report, folder.sweep_file, folder.best, *plots):
            if path.exists():
                subfolder = None if path.parent == folder.path else path.parent.name
                self._artifacts(self._parent).log_artifact(str(path), subfolder)
                self._on_progress()

    def _artifacts(self, run: Run) -> ArtifactRepository:
        return artifacts.repository(self._client.tracking_uri, run.info.artifact_uri)

    def _send_standing(self, report: dict[str, Any]) -> None:
        """The winner and its scores or, until there is one, the best trial so far."""
        best = report["best"] or {}
        figures = {"best/tuning_score": best.get("tuningScore")}
        for name, scored in (("best", best), ("baseline", report["baseline"])):
            figures[f"{name}/confirmed_score"] = scored.get("confirmedScore")
            figures |= {f"{name}/{bound}": scored.get(bound) for bound in ("lower", "upper")}
        tags = {
            "rlpipe.status": report["status"],
            "rlpipe.best.trial": best.get("number"),
            "rlpipe.best.values": study_page.short_values(best.get("params", {})) or None,
            "rlpipe.best.clearly_better": best.get("clearlyBetter"),
            "rlpipe.verdict": best.get("againstBaseline"),
        }
        known = {key: value for key, value in figures.items() if value is not None}
        self._outcome.replace(known, len(report["trials"]), tags)
        self._mark_winner(best["number"] if study_page.has_winner(report) else None)
        self._save_view(report["trials"])
        table = views.link(self._parent.info.experiment_id, self.run_id)
        rows = study_page.outcome_rows(report) | self._about
        records.describe(self._client, self.run_id, rows, table)

    def _mark_winner(self, winner: int | None) -> None:
        for number in self._winners - {winner}:
            self._client.delete_tag(self._children[number], _WINNER_TAG)
            self._winners.discard(number)
        if winner is not None:
            self._client.set_tag(self._children[winner], _WINNER_TAG, "winner")
            self._winners.add(winner)

    def _save_view(self, trials: list[dict[str, Any]]) -> None:
        longest = max((len(study_page.short_values(own["params"])) for own in trials), default=0)
        experiment = self._parent.info.experiment_id
        with suppress(MlflowException):  # the user may not edit the experiment
            self._client.set_experiment_tag(experiment, *self._view_tag(longest))

    def send_outcome(self) -> None:
        report, parent = self._report(), self._parent.info
        if report["status"] == "running":  # and yet no process runs it
            report["status"] = "killed"
        status = _STUDY_STATUSES.get(report["status"], "KILLED")
        ended_at = int(self._folder.report.stat().st_mtime * 1000)
        if parent.status == status and not self._has_news:
            ended_at = parent.end_time or ended_at  # a copied folder's files are newer
        for trial in report["trials"]:
            if trial["state"] == "running":
                trial["state"], run_id = "unfinished", self._children[trial["number"]]
                self._client.set_tag(run_id, "rlpipe.state", trial["state"])
                self._client.set_terminated(run_id, "KILLED", ended_at)
        self._send_standing(report)
        self._client.set_terminated(self.run_id, status, ended_at)
