"""Copies a run folder to an MLflow run."""

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException

from rlpipe.console.summary import headline, outcome_rows, verdict_by_test
from rlpipe.core.files import write_json
from rlpipe.core.result import RESULT_VERSION, TrainResult
from rlpipe.core.trees import flatten
from rlpipe.store import result_file
from rlpipe.store.journal import each_point, read_in_parts
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking import artifacts, records, views
from rlpipe.tracking.addresses import sqlite_file
from rlpipe.tracking.bulk import Point, insert_points
from rlpipe.tracking.curve import Curve
from rlpipe.tracking.outcome import Outcome

_BATCH = 1000  # the most points that MLflow's client takes at once
_OUTCOME_TAGS = [
    f"rlpipe.{name}"
    for name in ("verdict", "unmet", "notes", "stop_reason", "error", "weights_sha256", "model")
]
_NO_RESULT = {"formatVersion": RESULT_VERSION, "status": "running"}
_FIRST_ROWS = ("Gate", "Baseline", "Outcome")
_STATUSES = {
    "finished": "FINISHED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


@dataclass(slots=True)
class _Cursor:
    """How far one metric has come."""

    key: str
    sent_step: float  # its last in MLflow, when the mirror was made
    step: float = -math.inf  # its highest in the journal so far
    time: int = 0  # likewise
    count: int = 0  # of its points in the journal so far
    seen: Counter[int] | None = None  # those points by step, once a step has come again


class Mirror:
    """Sends a run's params, metrics, files and outcome to MLflow.

    It asks MLflow for each metric's last step, and sends only later points. So no crash or lost
    reply sends a point twice, and a resumed run adds nothing while it repeats steps. A script's
    steps may repeat or go back, and such a point is looked for in the metric's whole history.
    """

    def __init__(
        self, folder: RunFolder, client: MlflowClient, on_progress: Callable[[], None]
    ) -> None:
        self._run, manifest = records.link_run(folder, client)
        self.run_id: str = self._run.info.run_id
        self._folder = folder
        self._client = client
        self._on_progress = on_progress
        self._artifacts = artifacts.repository(client.tracking_uri, self._run.info.artifact_uri)
        self._latest = {metric.key: metric for metric in self._run.data.to_proto().metrics}
        self._offset = 0
        self._cursors: dict[str, _Cursor] = {}  # by the journal's name
        self._points_by_step = cache(self._count_points)
        self._uploaded: dict[Path, int] = {}
        self._metric = manifest.get("metric", "return")
        name = self._metric if self._metric == "return" else f"info/{self._metric}"
        self._curves = {f"episode/{name}": Curve(), f"eval/{name}": Curve()}
        self._outcome = Outcome(client, self.run_id, ("gate/", "final/"))
        self._send_params_and_tags(manifest)
        self._saw_it_running = not folder.result.exists()
        if self._saw_it_running:
            self._show_as_running()

    def _show_as_running(self) -> None:
        """Takes back all that an earlier ending of the run has left."""
        self._outcome.replace({}, 0, dict.fromkeys(_OUTCOME_TAGS) | {"rlpipe.status": "running"})
        self._send_description({})
        self._client.update_run(self.run_id, "RUNNING")
        if "rlpipe.verdict" in self._run.data.tags:
            self._take_back_result()
            for path in (self._folder.curve, self._folder.clip):
                self._try_to_delete(path.name)

    def _take_back_result(self) -> None:
        """Deletes MLflow's `result.json`, or replaces it if the user may not delete."""
        if not self._try_to_delete(name := self._folder.result.name):
            with tempfile.TemporaryDirectory() as scratch:
                write_json(Path(scratch, name), _NO_RESULT)
                self._artifacts.log_artifact(str(Path(scratch, name)))

    def _send_params_and_tags(self, manifest: dict[str, Any]) -> None:
        config = yaml.safe_load(self._folder.config.read_bytes())
        params = records.params(flatten(config))
        known = self._run.data.params
        provenance = flatten(manifest["provenance"], "rlpipe.")
        algorithm = manifest.get("algorithm") or config["agent"]["name"]
        self._title = f"{algorithm} on {config['env']['id']}, seed {manifest['seed']}"
        self._command = provenance["rlpipe.command"]
        tags = {
            **config["run"]["tags"],
            **provenance,
            "mlflow.source.name": "rlpipe",
            "mlflow.source.git.commit": provenance.get("rlpipe.git.commit"),
            "rlpipe.trainer": manifest.get("trainer", "builtin"),
            "rlpipe.agent": algorithm,
            "rlpipe.env": config["env"]["id"],
            "rlpipe.seed": manifest["seed"],
            "rlpipe.backend": manifest["backend"],
            "rlpipe.backend_reason": manifest["backendReason"],
            records.FOLDER_TAG: self._folder.path,
        }
        # MLflow params are immutable, so a changed value (a larger budget, say) becomes a tag.
        for key, value in ((param.key, param.value) for param in params):
            tag = f"rlpipe.now.{key}"
            if known.get(key, value) != value or tag in self._run.data.tags:
                tags[tag] = value
        new = [param for param in params if param.key not in known]
        self._client.log_batch(self.run_id, params=new, tags=records.tags(tags))
        named = [self._metric, *(config["gate"].get("require") or ())]
        named += config["env"].get("metrics") or ()
        keys = [records.key(f"gate/info/{name}") for name in named if name != "return"]
        trainer = config.get("trainer", {})
        if trainer.get("return_tag") and not trainer.get("policy_file"):
            keys.append("final/training_score")
        with suppress(MlflowException):  # the user may not edit the experiment
            views.add_to_runs_view(self._client, self._run.info.experiment_id, keys)

    def _send_description(self, outcome: dict[str, str]) -> None:
        rows = {"Run": self._title, **outcome, "Began with": self._command}
        # The UI folds all but the first lines away.
        rows = {label: rows[label] for label in _FIRST_ROWS if label in rows} | rows
        table = views.link(self._run.info.experiment_id, views.RUNS)
        records.describe(self._client, self.run_id, rows, table)

    def send_metrics(self) -> None:
        if self._saw_it_running:
            records.keep_duration_current(self._client, self._run)
        for lines, end in read_in_parts(self._folder.journal, self._offset):
            self._send_points(list(self._unsent(lines)))
            for name, curve in self._curves.items():
                for line in lines:
                    if name in line["metrics"]:
                        curve.add(line["step"], line["metrics"][name])
            self._offset = end

    def _send_points(self, points: list[Point]) -> None:
        file = sqlite_file(self._client.tracking_uri)
        if points and file and insert_points(file, points):
            self._on_progress()
            return
        for start in range(0, len(points), _BATCH):
            batch = points[start : start + _BATCH]
            self._client.log_batch(self.run_id, [Metric(*point[:4]) for point in batch])
            self._on_progress()

    def _unsent(self, lines: list[dict[str, Any]]) -> Iterator[Point]:
        cursors, run_id = self._cursors, self.run_id
        for line in lines:
            step, written_at = line["step"], line["time"]
            for name, value in line["metrics"].items():
                own, at = cursors.get(name) or self._new_cursor(name), written_at
                own.count += 1
                if (is_sent := step <= own.sent_step) and own.seen:
                    own.seen[step] += 1
                if step > own.step:
                    own.step = step
                else:
                    at = max(at, own.time + 1)  # MLflow merges points that are alike in all else
                    is_sent = is_sent and self._has_repeat(name, step)
                if at > own.time:  # quicker than `max`
                    own.time = at
                if not is_sent:
                    yield own.key, value, at, step, run_id

    def _has_repeat(self, name: str, step: int) -> bool:
        """Whether MLflow has as many points at this step as the journal has had so far."""
        own = self._cursors[name]
        if own.seen is None:  # only now, since most metrics never need the memory
            so_far = islice(each_point(self._folder.journal, name), own.count)
            own.seen = Counter(earlier for earlier, _ in so_far)
        return own.seen[step] <= self._points_by_step(own.key)[step]

    def _new_cursor(self, name: str) -> _Cursor:
        latest = self._latest.get(key := records.key(name))
        self._cursors[name] = _Cursor(key, latest.step if latest else -math.inf)
        return self._cursors[name]

    def _count_points(self, key: str) -> Counter[int]:
        return Counter(point.step for point in self._client.get_metric_history(self.run_id, key))

    def send_outcome(self) -> None:
        """Sends the verdict and the status. Call it first, since sending files may fail."""
        result, run = self._folder.read_outcome(), self._run
        tags = _outcome_tags(result) if result else {"rlpipe.status": "killed"}
        figures = result.final_metrics() if result and result.status != "interrupted" else {}
        step = result.total_transitions if result else 0
        self._outcome.replace(figures, step, dict.fromkeys(_OUTCOME_TAGS) | tags)
        if result:
            self._send_description({"Outcome": headline(result), **outcome_rows(result)})
        status = _STATUSES[result.status] if result else "KILLED"
        ended_at = max((own.time for own in self._cursors.values()), default=None)
        if self._saw_it_running and result:
            ended_at = None  # now
        elif run.info.status == status and (run.info.end_time or 0) >= (ended_at or 0):
            ended_at = run.info.end_time  # a later sync does not make the run longer
        self._client.set_terminated(self.run_id, status, ended_at)

    def send_files(self, is_last: bool) -> None:
        folder = self._folder
        checkpoints = sorted(folder.checkpoints.glob("*.npz"))
        own = folder.config, folder.manifest, folder.policy, folder.clip, folder.script_output
        for path in (*own, *checkpoints):
            with suppress(FileNotFoundError):  # training prunes checkpoints meanwhile
                written = path.stat().st_mtime_ns
                if self._uploaded.get(path) != written:
                    subfolder = path.parent.name if path in checkpoints else None
                    self._artifacts.log_artifact(str(path), subfolder)
                    self._uploaded[path] = written
                    self._on_progress()
        if not folder.cleaned_mark.exists():  # or MLflow has the only copies of its checkpoints
            for stored in self._artifacts.list_artifacts(folder.checkpoints.name):
                if folder.path / stored.path not in checkpoints:
                    self._try_to_delete(stored.path)
        if is_last and (result := folder.read_outcome()):
            self._send_last_files(result)

    def _try_to_delete(self, name: str) -> bool:
        with suppress(Exception):  # the user may not be allowed to, and each store says so its way
            self._artifacts.delete_artifacts(name)
            return True
        return False

    def _send_last_files(self, result: TrainResult) -> None:
        if self._folder.journal.exists():
            self._artifacts.log_artifact(str(self._folder.journal))
        if result.status != "interrupted":  # which has only seconds to exit
            self._send_learning_curve(result)
        with tempfile.TemporaryDirectory() as scratch:
            copy = RunFolder(scratch).result
            result_file.copy_with({"runId": self.run_id, "synced": True}, self._folder.result, copy)
            self._artifacts.log_artifact(str(copy))

    def _send_learning_curve(self, result: TrainResult) -> None:
        from rlpipe.tracking import learning_curve  # imports Matplotlib, which is slow

        folder, (episodes, scores) = self._folder, self._curves.values()
        chosen = self._score_at(result.policy_step) if result.policy_step else None
        title, metric = self._title, self._metric
        learning_curve.draw(folder.curve, title, result, episodes, scores, chosen, metric)
        self._artifacts.log_artifact(str(folder.curve))
        self._on_progress()

    def _score_at(self, step: int) -> float | None:
        """The score of the evaluation at `step`, which the curve may have left out."""
        _, (name, scores) = self._curves.items()
        points = scores.points if scores.stride == 1 else each_point(self._folder.journal, name)
        return next((score for at, score in points if at == step), None)


def _outcome_tags(result: TrainResult) -> dict[str, Any]:
    gate, published = result.gate, result.published
    tests = verdict_by_test(gate) if gate else {}
    unmet = [test for test, verdict in tests.items() if verdict != "passed"]
    return {
        "rlpipe.verdict": gate.verdict if gate else "none",
        "rlpipe.unmet": ", ".join(unmet) or None,
        "rlpipe.weights_init": result.weights_init and result.weights_init["source"],
        "rlpipe.weights_init_run": result.weights_init and result.weights_init["run_id"],
        "rlpipe.notes": ", ".join(note.code for note in result.notes) or None,
        "rlpipe.status": result.status,
        "rlpipe.stop_reason": result.stop_reason,
        "rlpipe.exact": result.exact,
        "rlpipe.error": result.error,
        "rlpipe.weights_sha256": result.weights_sha256,
        "rlpipe.model": published and f"models:/{published.model_name}/{published.version}",
    }
