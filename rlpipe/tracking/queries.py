"""Reads an experiment's runs from MLflow. A missing or silent store raises `ConfigError`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run

from rlpipe.core.errors import ConfigError, suggest
from rlpipe.core.secrets import scrub
from rlpipe.tracking import records, store
from rlpipe.tracking.addresses import is_missing

_CHANGED_PARAM = "rlpipe.now."
Series = Callable[[str], list[tuple[int, float]]]


def experiment_runs(uri: str, name: str) -> list[tuple[Any, ...]]:
    """Each training run's name, config, status, gate means, hash, `Series` and training score."""
    unknown = f"{name} is neither a folder nor an experiment in {scrub(uri)}."
    if is_missing(uri):
        raise ConfigError(unknown)
    with store.lookup_client(uri, f"the experiment {name}") as client:
        experiment = client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            names = [known.name for known in client.search_experiments()]
            raise ConfigError(f"{unknown} {suggest(name, names)}")
        runs = store.search(client, experiment.experiment_id, "params.`env.id` != ''")
        return [_fields(client, run) for run in runs if "rlpipe.seed" in run.data.tags][::-1]


def _fields(client: MlflowClient, run: Run) -> tuple[Any, ...]:
    tags, info = run.data.tags, run.info
    changed = {
        key.removeprefix(_CHANGED_PARAM): tags[key]
        for key in tags
        if key.startswith(_CHANGED_PARAM)
    }
    has_ended = info.status in ("FINISHED", "FAILED")
    status = tags.get("rlpipe.status", "unfinished") if has_ended else "unfinished"
    config = run.data.params | changed
    score = run.data.metrics.get("final/training_score", math.nan)  # NaN is one taken back
    is_gated = status == "finished" and config.get("gate.episodes") != "0"
    return (
        f"{info.run_name} ({info.run_id})",
        config,
        status,
        _gate_means(run.data.metrics) if is_gated else {},
        tags.get("rlpipe.weights_sha256"),
        partial(_series, client, info.run_id),
        score if math.isfinite(score) else None,
    )


def _gate_means(metrics: dict[str, float]) -> dict[str, float]:
    names = {key: key.removeprefix("gate/info/") for key in metrics if key.startswith("gate/info/")}
    names["gate/mean"] = "return"
    return {
        name: metrics[key]
        for key, name in names.items()
        if math.isfinite(metrics.get(key, math.nan))
    }


def all_points(uri: str, run_id: str) -> list[tuple[int, str, float]]:
    """The step, key and value of every point of one run."""
    client, run = store.fetch_run(uri, run_id)
    return sorted((s, key, x) for key in run.data.metrics for s, x in _series(client, run_id, key))


def _series(client: MlflowClient, run_id: str, key: str) -> list[tuple[int, float]]:
    return sorted(
        (point.step, point.value) for point in client.get_metric_history(run_id, records.key(key))
    )
