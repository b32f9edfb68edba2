"""Serves MLflow's UI on 127.0.0.1."""

import os
import shutil
import socket
import sys
from typing import NoReturn

from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.tracking.addresses import (
    TRAINING_VIEW,
    is_server,
    registry_uri,
    served_files,
    sqlite_file,
)
from rlpipe.tracking.store import explaining_failures, refuse_an_older_database


def server_environment() -> dict[str, str]:
    # With docker on its PATH, the server contacts the daemon and removes containers.
    folders = [folder for folder in os.get_exec_path() if not shutil.which("docker", path=folder)]
    return {
        **os.environ,
        "PATH": os.pathsep.join(folders),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }


def serve(uri: str, port: int) -> NoReturn:
    if is_server(uri):
        raise ConfigError(f"Runs go to a server that has its own UI. Open {scrub(uri)}.")
    if (file := sqlite_file(uri)) and not file.exists():
        raise ConfigError(f"{file} does not exist. Train a run first, or pass tracking.uri=URI.")
    with explaining_failures(uri, "its runs"):
        refuse_an_older_database(uri)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise ConfigError(f"Port {port} is not free. Choose another with --port.") from None
    print(f"Starting MLflow at http://127.0.0.1:{port}/#/experiments{TRAINING_VIEW}", flush=True)
    command = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1".split()
    command.append("--uvicorn-opts=--no-access-log")  # the log would bury the printed URL
    if file:
        command.append(f"--artifacts-destination={served_files(file).as_uri()}")
    environment = {**server_environment(), "MLFLOW_BACKEND_STORE_URI": uri}
    if not is_server(registry_uri(uri)):
        environment["MLFLOW_REGISTRY_STORE_URI"] = registry_uri(uri)
    os.execve(sys.executable, [sys.executable, *command], environment)
