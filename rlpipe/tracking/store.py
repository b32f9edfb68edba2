"""Opens MLflow stores, experiments and runs safely when many processes do so at once."""

import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.tracking.addresses import sqlite_file

KEY_TAG = "rlpipe.run_key"
FOLDER_TAG = "rlpipe.run_dir"


def open_store(uri: str, on_wait: Callable[[], None] = lambda: None) -> MlflowClient:
    os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")  # only ever by the user's own URI
    file = sqlite_file(uri)
    if file and not file.exists():
        _create_sqlite(file, on_wait)
    return MlflowClient(uri)


def _create_sqlite(file: Path, on_wait: Callable[[], None]) -> None:
    """MLflow's migrations survive neither a rival nor a kill, so they run aside, under a lock."""
    file.parent.mkdir(parents=True, exist_ok=True)
    while not file.exists():
        with suppress(Timeout), FileLock(file.with_name(f".{file.name}.lock"), timeout=1):
            if not file.exists():
                for leftover in file.parent.glob(f".{file.name}.draft*"):
                    leftover.unlink()
                draft = file.with_name(f".{file.name}.draft{os.getpid()}")
                MlflowClient(f"sqlite:///{draft}").get_experiment("0")
                draft.replace(file)
        on_wait()


def experiment_id(client: MlflowClient, name: str) -> str:
    if client.get_experiment_by_name(name) is None:
        file = sqlite_file(client.tracking_uri)
        # A server places artifacts itself. MLflow's default would follow the working folder.
        artifacts = (file.parent / "mlruns").as_uri() if file else None
        try:
            client.create_experiment(
                name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    experiment = client.get_experiment_by_name(name)
    assert experiment
    if experiment.lifecycle_stage != "active":
        raise ConfigError(
            f"the experiment {name} is deleted. Restore it with `mlflow experiments restore -x "
            f"{experiment.experiment_id}`, or name another with tracking.experiment=NAME"
        )
    return str(experiment.experiment_id)


def find_or_create_run(client: MlflowClient, experiment: str, key: str, name: str) -> Run:
    """Found by a tag that it is created with, so a kill cannot leave a run that nobody owns."""
    found = client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{key}'", max_results=1)
    return found[0] if found else client.create_run(experiment, tags={KEY_TAG: key}, run_name=name)


def fetch_run(uri: str, run_id: str) -> tuple[MlflowClient, Run]:
    missing = ConfigError(f"{run_id} is not a run folder, nor a run in {scrub(uri)}.")
    if (file := sqlite_file(uri)) and not file.exists():
        raise missing
    try:
        client = open_store(uri)
        return client, client.get_run(run_id)
    except MlflowException as error:
        raise missing from error


def download(uri: str, run_id: str, names: list[str], folder: Path) -> None:
    """Those of the named artifacts that the run has."""
    client, _ = fetch_run(uri, run_id)
    for artifact in client.list_artifacts(run_id):
        if artifact.path in names:
            client.download_artifacts(run_id, artifact.path, str(folder))


def entries(values: dict[str, Any], limit: int) -> dict[str, str]:
    """Keys and values as MLflow accepts them: one that it refuses would lose the whole batch."""
    return {_key(key): str(value)[:limit] for key, value in values.items()}


def _key(key: str) -> str:
    """A key that has to change gets a checksum, so that two never become one."""
    safe = re.sub(r"[^\w\-./ ]|^[./]+|(?<=/)[./]|/$|^$", "_", key[:250])
    return safe if safe == key else f"{safe[:240]}-{zlib.crc32(key.encode()):08x}"
