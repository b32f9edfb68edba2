"""Writes metrics straight into MLflow's own tables, for a store on SQLite.

MLflow's client spends a quarter of a millisecond on each point, building objects for it. At the
default density, that is a seventh of what training a small network costs.
"""

import math
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from mlflow.entities import Metric

_COLUMNS = ("key", "value", "timestamp", "step", "is_nan", "run_uuid")
_ROW = f"({', '.join(_COLUMNS)}) VALUES (?, ?, ?, ?, 0, ?)"


def insert_points(file: Path, run_id: str, points: Sequence[Metric]) -> bool:
    """Inserts metric points. Each key's points must be in order, and later than those stored.

    Returns False, with nothing written, if a value is not finite or the tables have other columns.
    """
    if not all(math.isfinite(point.value) for point in points):
        return False
    rows = [(point.key, point.value, point.timestamp, point.step, run_id) for point in points]
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", timeout=20, uri=True)) as database:
        for table in ("metrics", "latest_metrics"):
            if {row[1] for row in database.execute(f"PRAGMA table_info({table})")} != {*_COLUMNS}:
                return False
        with database:  # one transaction, since a new `Mirror` resumes from latest_metrics
            database.executemany(f"INSERT OR IGNORE INTO metrics {_ROW}", rows)
            latest = {row[0]: row for row in rows}.values()
            database.executemany(f"INSERT OR REPLACE INTO latest_metrics {_ROW}", latest)
    return True
