"""The figures, tags and status that say how a run or study ended, in place of earlier ones."""

import math
import time
from collections.abc import Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric

from rlpipe.tracking import records


class Outcome:
    def __init__(self, client: MlflowClient, run_id: str, sections: tuple[str, ...]) -> None:
        """The metrics of an outcome are those whose keys begin with one of `sections`."""
        self._client, self._run_id, self._sections = client, run_id, sections

    def replace(self, figures: Mapping[str, float], step: int, tags: Mapping[str, Any]) -> None:
        """A tag that is None is removed. MLflow cannot remove a metric, so that becomes NaN."""
        known = self._client.get_run(self._run_id).data
        latest = {own.key: own for own in known.to_proto().metrics}
        values = {key: math.nan for key in latest if key.startswith(self._sections)}
        values |= {records.key(key): value for key, value in figures.items()}
        points, now = [], int(time.time() * 1000)
        for key, value in values.items():
            if not (before := latest.get(key)):
                points.append(Metric(key, value, now, step))
            elif str(before.value) != str(float(value)) or (key in figures and before.step < step):
                # MLflow shows the point with the highest step, and of those the latest.
                at = max(now, before.timestamp + 1), max(step, before.step)
                points.append(Metric(key, value, *at))
        for key, value in tags.items():
            if value is None and key in known.tags:
                self._client.delete_tag(self._run_id, key)
        self._client.log_batch(self._run_id, points, tags=records.tags(dict(tags)))
