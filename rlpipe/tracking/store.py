"""Opens an MLflow store, safely when many processes do so at once, and looks things up in it."""

import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy
from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.secrets import scrub
from rlpipe.tracking.addresses import is_missing, sqlite_file, sqlite_uri

FAILURES = (MlflowException, sqlalchemy.exc.DBAPIError)
_LOCK_WAIT_SECONDS = 30.0  # how long waiting for another job's migration counts as progress
_DEFAULTS = {
    "MLFLOW_ALLOW_FILE_STORE": "true",  # used only if the user's URI names one
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries would block for minutes. The uploader does the retrying.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "PGCONNECT_TIMEOUT": "15",
}


def open_store(uri: str, on_wait: Callable[[], None] = lambda: None) -> MlflowClient:
    """A client for `uri`, creating the store if needed. `on_wait` is called as that progresses."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    if uri.startswith("postgresql"):
        return _open_postgresql(uri, on_wait)
    file = sqlite_file(uri)
    if file and not file.exists():
        _create_sqlite(file, on_wait)
    return MlflowClient(uri, uri)


def _create_sqlite(file: Path, on_wait: Callable[[], None]) -> None:
    """Creates the database in a draft file, under a lock, and then renames it into place."""
    # MLflow's migrations survive neither a concurrent process nor a kill.
    file.parent.mkdir(parents=True, exist_ok=True)
    drafts, changed_at = f".{file.name}.draft*", 0
    while not file.exists():
        with suppress(Timeout), FileLock(file.with_name(f".{file.name}.lock"), timeout=1):
            if not file.exists():
                for leftover in file.parent.glob(drafts):
                    leftover.unlink()
                draft = file.with_name(f".{file.name}.draft{os.getpid()}")
                _connect_and_migrate(sqlite_uri(draft), on_wait).get_experiment("0")
                draft.replace(file)
        with suppress(OSError, ValueError):  # report progress only while a draft is changing
            before = changed_at
            changed_at = max(path.stat().st_mtime_ns for path in file.parent.glob(drafts))
            if changed_at != before:
                on_wait()
    on_wait()


def _open_postgresql(uri: str, on_wait: Callable[[], None]) -> MlflowClient:
    """Opens a PostgreSQL store, under an advisory lock if its tables have yet to be created."""
    # Migrations are transactions here, so they survive a kill, but not a concurrent process.
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    lock = sqlalchemy.func.pg_try_advisory_xact_lock(zlib.crc32(b"rlpipe"))
    stuck_at = time.monotonic() + _LOCK_WAIT_SECONDS
    with engine.begin() as connection:
        while not sqlalchemy.inspect(connection).has_table("alembic_version"):
            if connection.scalar(sqlalchemy.select(lock)):
                break
            if time.monotonic() < stuck_at:
                on_wait()
            time.sleep(1)
        return _connect_and_migrate(uri, on_wait)


def _connect_and_migrate(uri: str, on_progress: Callable[[], None]) -> MlflowClient:
    """Opens a client, which creates the tables. Calls `on_progress` after each SQL statement."""
    # On a busy machine, creating them can take longer than the timeout for a silent store.

    def on_statement(*_: object) -> None:
        on_progress()

    listener = (sqlalchemy.Engine, "after_cursor_execute", on_statement)
    sqlalchemy.event.listen(*listener)
    try:
        return MlflowClient(uri, uri)
    finally:
        sqlalchemy.event.remove(*listener)


@contextmanager
def lookup_client(uri: str, subject: str) -> Iterator[MlflowClient]:
    """Yields a client for a lookup that the command needs. A store failure raises `ConfigError`."""
    try:
        with catching_signals() as interrupt, interrupt.abandonable():
            yield open_store(uri)
    except FAILURES as error:
        raise ConfigError(
            f"{scrub(uri)} does not answer, so {subject} cannot be looked up."
        ) from error


def search(client: MlflowClient, experiment: str, query: str) -> Iterator[Run]:
    page = client.search_runs([experiment], query)
    yield from page
    while page.token:
        page = client.search_runs([experiment], query, page_token=page.token)
        yield from page


def fetch_run(uri: str, run_id: str) -> tuple[MlflowClient, Run]:
    if not is_missing(uri):
        with lookup_client(uri, f"run {run_id}") as client:
            try:
                return client, client.get_run(run_id)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
    raise ConfigError(f"{run_id} is not a run folder, nor a run in {scrub(uri)}.")


def download(uri: str, run_id: str, names: list[str], folder: Path) -> None:
    """Downloads to `folder` those of the named artifacts that the run has."""
    client, _ = fetch_run(uri, run_id)
    for artifact in client.list_artifacts(run_id):
        if artifact.path in names:
            client.download_artifacts(run_id, artifact.path, str(folder))
