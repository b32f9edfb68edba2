"""Stores that do not exist yet. tests/tracking/test_store.py has the crowd on SQLite."""

from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from rlpipe.tracking.store import open_store
from support.commands import call, finish
from support.processes import members, running, until
from support.tracking import assert_mirrored, client, runs, tracked

pytestmark = pytest.mark.slow


def kill_when(condition, *overrides):
    with running("train", *tracked(*overrides)) as process:
        until(condition)
        process.kill()
        until(lambda: not members(process), seconds=20)


def test_eight_jobs_and_an_empty_postgresql_database(postgres_url):
    uri = f"tracking.uri={postgres_url}"
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(running("train", *tracked(f"run.dir={n}", uri))) for n in range(8)
        ]
        assert [(code, err) for code, _, err in map(finish, jobs)] == [(0, "")] * 8
    store = open_store(postgres_url)
    assert len(runs(store)) == 8
    for n in range(8):
        assert_mirrored(store, str(n))


def test_a_kill_while_the_sqlite_store_is_created():
    kill_when(lambda: any(path.stat().st_size > 100_000 for path in Path().glob(".*draft*[0-9]")))
    assert not Path("mlflow.db").exists()
    assert call("train", *tracked()).code == 0
    assert_mirrored(client())
    assert not list(Path().glob(".*draft*"))


def test_a_kill_while_the_postgresql_store_is_created(postgres_url):
    uri = f"tracking.uri={postgres_url}"
    with psycopg.connect(postgres_url.replace("+psycopg", "")) as database:
        database.execute("CREATE TABLE spans ()")  # uncommitted, so a late migration waits for it
        waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
        kill_when(lambda: database.execute(waiting).fetchone(), uri)
        database.rollback()
    assert call("train", *tracked(uri)).code == 0
    assert_mirrored(open_store(postgres_url))
