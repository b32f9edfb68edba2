"""Opens an MLflow store, safely when many processes do so at once, and looks things up in it."""

import os
import re
import shlex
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

from rlpipe.core.disk import delete, rename
from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.secrets import scrub, scrub_message
from rlpipe.core.text import shorten
from rlpipe.tracking import artifacts
from rlpipe.tracking.addresses import is_missing, registry_uri, sqlite_file, sqlite_uri

FAILURES = (MlflowException, sqlalchemy.exc.DBAPIError)
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_LOCK_WAIT_SECONDS = 30.0  # how long waiting for another job's migration counts as progress
_FORBIDDEN = re.compile(r"error code 403|403 Client Error|PERMISSION_DENIED|AccessDenied|\(403\)")
_RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
_DEFAULTS = {
    "MLFLOW_ALLOW_FILE_STORE": "true",  # used only if the user's URI names one
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries would block for minutes. The uploader does the retrying.
    _RETRIES: "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "PGCONNECT_TIMEOUT": "15",
}


def open_store(uri: str, on_wait: Callable[[], None] = lambda: None) -> MlflowClient:
    """A client for `uri`, creating the store if needed. `on_wait` is called as that progresses."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    registry = registry_uri(uri)
    for own in dict.fromkeys([uri, registry]):
        refuse_an_older_database(own)
        if own.startswith("postgresql"):
            _create_postgresql(own, on_wait)
        elif (file := sqlite_file(own)) and not file.exists():
            _create_sqlite(file, on_wait)
    return MlflowClient(uri, registry)


def refuse_an_older_database(uri: str) -> None:
    """Refuses one that lacks a table. Opening it would migrate it, away from its own MLflow."""
    if not uri.startswith(_DATABASES) or is_missing(uri):
        return
    import mlflow.store.db.utils  # noqa: F401  It makes every table known to `Base`
    from mlflow.store.db.base_sql_model import Base

    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    tables = {*sqlalchemy.inspect(engine).get_table_names()}
    if "alembic_version" in tables and Base.metadata.tables.keys() - tables:
        raise ConfigError(
            f"{scrub(uri)} is from an older MLflow, and rlpipe leaves it as it is. Back it up, and "
            f"run: mlflow db upgrade {shlex.quote(scrub(uri))}"
        )


def _create_sqlite(file: Path, on_wait: Callable[[], None]) -> None:
    """Creates the database in a draft file, under a lock, and then renames it into place."""
    # MLflow's migrations survive neither a concurrent process nor a kill.
    file.parent.mkdir(parents=True, exist_ok=True)
    drafts, changed_at = f".{file.name}.draft*", 0
    while not file.exists():
        with suppress(Timeout), FileLock(file.with_name(f".{file.name}.lock"), timeout=1):
            if not file.exists():
                for leftover in file.parent.glob(drafts):
                    delete(leftover)
                draft = file.with_name(f".{file.name}.draft{os.getpid()}")
                _connect_and_migrate(sqlite_uri(draft), on_wait).get_experiment("0")
                rename(draft, file)
        with suppress(OSError, ValueError):  # report progress only while a draft is changing
            before = changed_at
            changed_at = max(path.stat().st_mtime_ns for path in file.parent.glob(drafts))
            if changed_at != before:
                on_wait()
    on_wait()


def _create_postgresql(uri: str, on_wait: Callable[[], None]) -> None:
    """Creates a PostgreSQL store's tables, under an advisory lock, if it has none yet."""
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
        _connect_and_migrate(uri, on_wait)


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
    with explaining_failures(uri, subject):
        yield open_store(uri)


@contextmanager
def explaining_failures(uri: str, subject: str) -> Iterator[None]:
    try:
        with catching_signals() as interrupt, interrupt.abandonable():
            yield
    except FAILURES as error:
        raise ConfigError(
            f"{subject} cannot be looked up: {scrub(uri)} {what_went_wrong(error)}."
        ) from error


def what_went_wrong(error: BaseException) -> str:
    """What the store did, as the rest of a sentence that begins with its address."""
    text = " ".join(scrub_message(str(error)).split())
    # MLflow and its artifact stores mostly pass a status on only as text.
    if re.search(r"error code 401|401 Client Error|UNAUTHENTICATED|authentication failed", text):
        return "refuses the user name or password"
    if _FORBIDDEN.search(text):
        return (
            f"does not permit it (403): {shorten(text, 300).rstrip('.')}. On a server with "
            "passwords, each experiment and each model needs READ to read it and EDIT to write"
        )
    if re.search(r"(?i)max retries|timed? ?out|connection (refused|failed)|not resolve", text):
        return "does not answer"
    return f"says: {shorten(text, 400).rstrip('.')}"


@contextmanager
def without_retries() -> Iterator[None]:
    """Turns retries off for a call that creates something, or a lost reply would create two."""
    before, os.environ[_RETRIES] = os.environ.get(_RETRIES, _DEFAULTS[_RETRIES]), "0"
    try:
        yield
    finally:
        os.environ[_RETRIES] = before


@contextmanager
def unless_missing() -> Iterator[None]:
    """Leaves the block quietly if what it asks MLflow for does not exist."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


@contextmanager
def unless_forbidden() -> Iterator[None]:
    """Leaves the block quietly if the user may not do it. Any other failure is worth a retry."""
    try:
        yield
    except MlflowException as error:
        if not _FORBIDDEN.search(str(error)):
            raise


def search(client: MlflowClient, experiment: str, query: str) -> Iterator[Run]:
    page = client.search_runs([experiment], query)
    yield from page
    while page.token:
        page = client.search_runs([experiment], query, page_token=page.token)
        yield from page


def fetch_run(uri: str, run_id: str) -> tuple[MlflowClient, Run]:
    if not is_missing(uri):
        with lookup_client(uri, f"run {run_id}") as client, unless_missing():
            return client, client.get_run(run_id)
    raise ConfigError(f"{run_id} is not a run folder, nor a run in {scrub(uri)}.")


def download(uri: str, run_id: str, names: list[str], folder: Path) -> None:
    """Downloads to `folder` those of the named artifacts that the run has."""
    _, run = fetch_run(uri, run_id)
    subject, home = f"the files of run {run_id}", run.info.artifact_uri
    with explaining_failures(uri, subject), artifacts.opened(uri, home) as files:
        for artifact in files.list_artifacts(None):
            if artifact.path in names:
                files.download_artifacts(artifact.path, str(folder))
