"""Saved views for MLflow's table of runs, which by itself shows no metric and cuts names short."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any

from mlflow import MlflowClient

from rlpipe.tracking.addresses import TRAINING_VIEW

RUNS = "rlpipe"
_MOST_TASK_COLUMNS = 12
_RUN_METRICS = ("gate/mean", "gate/lower", "eval/best_return", "final/return", "final/steps")


def link(experiment_id: str, key: str) -> str:
    return f"#/experiments/{experiment_id}/runs{TRAINING_VIEW}&viewStateShareKey={key}"


def runs_view_tag(task_columns: Sequence[str] = ()) -> tuple[str, str]:
    """The saved view of training runs, as the key and value of an experiment tag."""
    columns = ["tags.`rlpipe.verdict`", *(f"metrics.`{key}`" for key in _RUN_METRICS)]
    if task_columns:  # in place of the less needed, so that the table fits a screen
        columns = [columns[0], "tags.`rlpipe.unmet`", *task_columns, columns[1]]
    return _tag(RUNS, "Results", columns, {})


def add_to_runs_view(client: MlflowClient, experiment_id: str, metrics: Sequence[str]) -> None:
    """Makes the view show these task metrics, beside those of the experiment's other runs."""
    stored = client.get_experiment(experiment_id).tags.get(runs_view_tag()[0], "")
    shown = re.findall(r"metrics\.`(?:gate/info/[^`\\]+|final/training_score)`", stored)
    columns = list(dict.fromkeys([*shown, *(f"metrics.`{key}`" for key in metrics)]))
    if not stored or {*columns[:_MOST_TASK_COLUMNS]} != {*shown}:  # it may be made elsewhere
        client.set_experiment_tag(experiment_id, *runs_view_tag(columns[:_MOST_TASK_COLUMNS]))


def trials_view_tag(
    study_id: str, name: str, params: Sequence[str], lowest_first: bool
) -> tuple[str, str]:
    """The saved view of one sweep's trials, as the key and value of an experiment tag."""
    columns = ["metrics.`trial/value`", "tags.`rlpipe.winner`", "tags.`rlpipe.state`"]
    columns += (f"params.`{name}`" for name in params)
    facets = {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{study_id}'",
        "orderByKey": columns[0],
        "orderByAsc": lowest_first,
        "runsExpanded": {study_id: True},
    }
    return _tag(study_id, f"Trials of {name}", columns, facets)


def _tag(key: str, name: str, columns: list[str], rest: dict[str, Any]) -> tuple[str, str]:
    widths = dict.fromkeys(columns, 150) | {"attributes.`Run Name`": 280}
    state = json.dumps({"selectedColumns": columns, "columnWidths": widths, **rest})
    view = {"name": name, "createdAt": int(time.time() * 1000), "state": state}
    return f"mlflow.sharedViewState.{key}", json.dumps(view)
