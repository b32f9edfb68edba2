"""Writes metrics straight into MLflow's own tables, for a store on SQLite.

MLflow's client spends a quarter of a millisecond on each point, building objects for it. At the
default density, that is a seventh of what training a small network costs.
"""

import math
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from operator import itemgetter
from pathlib import Path

Point = tuple[str, float, int, int, str]  # key, value, time, step and run id

_COLUMNS = ("key", "value", "timestamp", "step", "is_nan", "run_uuid")
_INTO_HISTORY = "INSERT OR IGNORE INTO metrics ({columns}) VALUES {rows}"
# To MLflow, a metric's latest point is the one at its highest step. A script's steps may go back.
_INTO_LATEST = """
    INSERT INTO latest_metrics ({columns}) VALUES {rows} ON CONFLICT (key, run_uuid) DO UPDATE
    SET value = excluded.value, timestamp = excluded.timestamp, step = excluded.step, is_nan = 0
    WHERE (excluded.step, excluded.timestamp) >= (step, timestamp)
"""
_MOST_ROWS = 190  # in a statement, to which an old SQLite allows 999 values


def insert_points(file: Path, points: Sequence[Point]) -> bool:
    """Inserts metric points, except for any that are stored already.

    Returns False, with nothing written, if a value is not finite or the tables have other columns.
    """
    if not all(map(math.isfinite, map(itemgetter(1), points))):
        return False
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", timeout=20, uri=True)) as database:
        for table in ("metrics", "latest_metrics"):
            if {row[1] for row in database.execute(f"PRAGMA table_info({table})")} != {*_COLUMNS}:
                return False
        with database:  # one transaction, since a new `Mirror` resumes from latest_metrics
            # Key by key, the indexes are written in order, which saves a seventh of the time.
            _insert(database, _INTO_HISTORY, sorted(points, key=itemgetter(0)))
            latest = {point[0]: point for point in sorted(points, key=itemgetter(3))}
            _insert(database, _INTO_LATEST, [*latest.values()])
    return True


def _insert(database: sqlite3.Connection, statement: str, points: Sequence[Point]) -> None:
    """Many rows to a statement take a quarter less time than `executemany`."""
    for start in range(0, len(points), _MOST_ROWS):
        rows = points[start : start + _MOST_ROWS]
        blanks = ", ".join(["(?, ?, ?, ?, 0, ?)"] * len(rows))
        database.execute(
            statement.format(columns=", ".join(_COLUMNS), rows=blanks), [*chain(*rows)]
        )
