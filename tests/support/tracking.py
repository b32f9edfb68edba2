"""Real MLflow stores on SQLite."""

import functools
import json
import shutil
import tempfile
import time
from pathlib import Path

import rlpipe
from rlpipe.store.journal import read_records
from rlpipe.tracking.records import KEY_TAG
from rlpipe.tracking.store import open_store
from support.training import tiny


@functools.cache
def _template():
    folder = tempfile.TemporaryDirectory()
    open_store(f"sqlite:///{folder.name}/mlflow.db")
    return folder


def new_store(path="mlflow.db"):
    """A copy of an empty store, since creating one takes seconds."""
    shutil.copy(Path(_template().name, "mlflow.db"), path)
    return client(path)


def client(path="mlflow.db"):
    return open_store(f"sqlite:///{Path(path).resolve()}")


def tracked(*overrides):
    return tiny("tracking.enabled=true", "run.dir=run", *overrides)


def runs(store, experiment="rlpipe"):
    return store.search_runs([store.get_experiment_by_name(experiment).experiment_id])


def history(store, run_id, key):
    return sorted((point.step, point.value) for point in store.get_metric_history(run_id, key))


def artifacts(store, run_id, folder=None):
    return {
        path
        for entry in store.list_artifacts(run_id, folder)
        for path in (artifacts(store, run_id, entry.path) if entry.is_dir else [entry.path])
    }


class AwaitUpload(rlpipe.Callback):
    """Holds training at step `at` until MLflow has a point past step `past`."""

    def __init__(self, at, past):
        self._at, self._past = at, past

    def on_step(self, event):
        if event.total_steps == self._at:
            time.sleep(1.1)  # the next record then flushes the journal
        if event.total_steps == self._at + 1:
            store = client()
            for _ in range(600):
                found = store.get_experiment_by_name("rlpipe") and runs(store)
                points = history(store, found[0].info.run_id, "step/reward") if found else []
                if points and points[-1][0] > self._past:
                    return
                time.sleep(0.2)
            raise AssertionError("nothing reached MLflow during training")


def assert_mirrored(store, folder="run"):
    """MLflow has one run for the folder, with each point of the journal exactly once."""
    result = json.loads(Path(folder, "result.json").read_text())
    assert result["synced"]
    run = store.get_run(result["runId"])
    same_key = f"tags.`{KEY_TAG}` = '{run.data.tags[KEY_TAG]}'"
    assert len(store.search_runs([run.info.experiment_id], same_key)) == 1
    assert run.info.status == "FINISHED"
    end = result["totalTransitions"]
    expected = {
        f"gate/{name}": [(end, result["gate"][name])] for name in ("mean", "lower", "upper")
    }
    for name, metric in result["gate"].get("metrics", {}).items():
        expected[f"gate/info/{name}"] = [(end, metric["mean"])]
    if (difference := result["gate"].get("baseline", {}).get("difference")) is not None:
        expected["gate/over_baseline"] = [(end, difference)]
    expected["final/steps"] = [(end, end)]
    expected["final/return"] = [(end, result["summary"]["finalAverageReward"])]
    for record in read_records(Path(folder, "metrics.jsonl"))[0]:
        for key, value in record["metrics"].items():
            expected.setdefault(key, []).append((record["step"], value))
    assert {key: history(store, run.info.run_id, key) for key in run.data.metrics} == expected
    assert {"result.json", "policy.npz"} < artifacts(store, run.info.run_id)
