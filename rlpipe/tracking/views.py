"""Saved views for MLflow's table of runs, which by itself shows no metric and cuts names short."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any

from mlflow import MlflowClient

from rlpipe.tracking.addresses import TRAINING_VIEW

RUNS = "rlpipe"
RUNS_TAG = f"mlflow.sharedViewState.{RUNS}"
_TAG_LIMIT = 5000
_MOST_TASK_COLUMNS = 12
_RUN_METRICS = ("gate/mean", "gate/lower", "final/steps", "eval/best_return", "final/return")
_NAME, _CREATED, _DURATION = "attributes.`Run Name`", "runDateAndNestInfo", "duration"
_LETTER, _PADDING = 6.2, 26  # pixels
_EXACT_FLOAT = 23  # letters, as in 8.0507511234567891e-05

Columns = dict[str, int]  # each one's width in pixels, from left to right


def link(experiment_id: str, key: str | None) -> str:
    """The page of an experiment's runs, in the saved view `key` if there is one."""
    view = f"&viewStateShareKey={key}" if key else ""
    return f"#/experiments/{experiment_id}/runs{TRAINING_VIEW}{view}"


def runs_view_tag(task_metrics: Sequence[str] = ()) -> tuple[str, str]:
    """The saved view of training runs, as the key and value of an experiment tag."""
    columns = {_NAME: 290, _CREATED: 140} | _column("tags", "rlpipe.verdict")
    metrics: Sequence[str] = _RUN_METRICS
    if task_metrics:  # in place of the less needed, so that the table fits a screen
        columns |= _column("tags", "rlpipe.unmet", 20)
        metrics = [*task_metrics, "gate/mean"]
    for key in metrics:
        columns |= _column("metrics", key)
    return _tag(RUNS, "Results", columns, {})


def add_to_runs_view(client: MlflowClient, experiment_id: str, metrics: Sequence[str]) -> None:
    """Makes the view show these task metrics, beside those of the experiment's other runs."""
    stored = client.get_experiment(experiment_id).tags.get(RUNS_TAG, "")
    shown = re.findall(r"metrics\.`(gate/info/[^`\\]+|final/training_score)`", stored)
    wanted = list(dict.fromkeys([*shown, *metrics]))[:_MOST_TASK_COLUMNS]
    # An experiment that was made elsewhere has no view, and an older release's has no order.
    if "columnOrder" not in stored or {*wanted} != {*shown}:
        client.set_experiment_tag(experiment_id, *runs_view_tag(wanted))


def trials_view_tag(
    study_id: str, name: str, params: Sequence[str], lowest_first: bool, values_length: int
) -> tuple[str, str]:
    """The saved view of one sweep's trials, as the key and value of an experiment tag."""
    columns = {_NAME: 110, _CREATED: 44}  # which leaves only the icon of the status
    columns |= _column("tags", "rlpipe.winner")
    columns |= _column("metrics", "trial/value") | _column("tags", "rlpipe.values", values_length)
    columns |= _column("tags", "rlpipe.state")
    for key in params:  # a float that is cut short loses its exponent
        columns |= _column("params", key, _EXACT_FLOAT)
    facets = {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{study_id}'",
        "orderByKey": "metrics.`trial/value`",
        "orderByAsc": lowest_first,
    }
    return _tag(study_id, f"Trials of {name[:100]}", columns, facets)


def _column(kind: str, key: str, letters: int = 0) -> Columns:
    """A column that is wide enough for its heading, and for values of that many letters."""
    return {f"{kind}.`{key}`": round(_PADDING + _LETTER * max(len(key), letters))}


def _tag(key: str, name: str, columns: Columns, rest: dict[str, Any]) -> tuple[str, str]:
    state = {
        "selectedColumns": [own for own in columns if own not in (_NAME, _CREATED)],
        "columnOrder": [*columns, _DURATION],  # the UI ignores the width of any that is not here
        "columnWidths": columns,
        **rest,
    }
    view = {"name": name, "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
    if len(text := json.dumps(view)) > _TAG_LIMIT:
        return _tag(key, name, dict(list(columns.items())[:-1]), rest)
    return f"mlflow.sharedViewState.{key}", text
