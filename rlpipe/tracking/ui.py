"""Serves MLflow's UI on 127.0.0.1."""

import os
import shutil
import socket
import sys
from typing import NoReturn

from mlflow import MlflowClient

from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.tracking import views
from rlpipe.tracking.addresses import (
    TRAINING_VIEW,
    is_server,
    registry_uri,
    remember_port,
    served_files,
    sqlite_file,
)
from rlpipe.tracking.store import lookup_client

_MOST_SEARCHED = 500  # experiments


def server_environment() -> dict[str, str]:
    # With docker on its PATH, the server contacts the daemon and removes containers.
    folders = [folder for folder in os.get_exec_path() if not shutil.which("docker", path=folder)]
    return {
        **os.environ,
        "PATH": os.pathsep.join(folders),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }


def _latest_runs(client: MlflowClient) -> str:
    """The page of the experiment with the latest run. The list of experiments leads to GenAI."""
    found = client.search_experiments(order_by=["creation_time DESC"], max_results=_MOST_SEARCHED)
    if not (experiments := {own.experiment_id: own for own in found}):
        return f"#/experiments{TRAINING_VIEW}"
    latest = client.search_runs(list(experiments), max_results=1)
    chosen = experiments[latest[0].info.experiment_id] if latest else found[0]
    return views.link(chosen.experiment_id, views.RUNS if views.RUNS_TAG in chosen.tags else None)


def serve(uri: str, port: int) -> NoReturn:
    if is_server(uri):
        raise ConfigError(f"Runs go to a server that has its own UI. Open {scrub(uri)}.")
    if (file := sqlite_file(uri)) and not file.exists():
        raise ConfigError(f"{file} does not exist. Train a run first, or pass tracking.uri=URI.")
    try:
        with socket.create_server(("127.0.0.1", port)) as free:
            port = free.getsockname()[1]  # 0 asks for any
    except (OSError, OverflowError):
        raise ConfigError(f"Port {port} is not free. Choose another with --port.") from None
    with lookup_client(uri, "its runs") as client:
        page = _latest_runs(client)
    remember_port(uri, port)
    print(f"Starting MLflow at http://127.0.0.1:{port}/{page}", flush=True)
    command = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1".split()
    command.append("--uvicorn-opts=--no-access-log")  # the log would bury the printed URL
    if file:
        command.append(f"--artifacts-destination={served_files(file).as_uri()}")
    environment = {**server_environment(), "MLFLOW_BACKEND_STORE_URI": uri}
    if not is_server(registry_uri(uri)):
        environment["MLFLOW_REGISTRY_STORE_URI"] = registry_uri(uri)
    os.execve(sys.executable, [sys.executable, *command], environment)
