"""Reaches a run's files, wherever its experiment keeps them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from rlpipe.core.errors import ConfigError, Interrupted
from rlpipe.tracking.addresses import served_files, sqlite_file

_SERVED = "mlflow-artifacts:/"


def address(tracking_uri: str, artifact_uri: str) -> str:
    """`artifact_uri`, in a form that a client of that store can use.

    An experiment that was made in MLflow's UI asks for a server to take its files. With a SQLite
    store they go straight to the folder that `rlpipe ui` serves them from.
    """
    if not artifact_uri.startswith(_SERVED) or artifact_uri.startswith(f"{_SERVED}/"):
        return artifact_uri
    if file := sqlite_file(tracking_uri):
        return Path(served_files(file), artifact_uri.removeprefix(_SERVED)).as_uri()
    if tracking_uri.startswith(("postgresql", "mysql", "mssql")):
        raise ConfigError(
            "the experiment was made through a server, which keeps its files. Give that server's "
            "URL as tracking.uri"
        )
    return artifact_uri


def repository(tracking_uri: str, artifact_uri: str) -> ArtifactRepository:
    return get_artifact_repository(address(tracking_uri, artifact_uri), tracking_uri)


@contextmanager
def opened(tracking_uri: str, artifact_uri: str) -> Iterator[ArtifactRepository]:
    """The `repository`. Each cloud has errors of its own, which become `MlflowException`."""
    try:
        yield repository(tracking_uri, artifact_uri)
    except (ConfigError, Interrupted, MlflowException):
        raise
    except Exception as error:
        raise MlflowException(f"{type(error).__name__}: {error}") from error
