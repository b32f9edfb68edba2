"""Where a run is tracked, and how a person gets there."""

import os
import re
import shlex
from pathlib import Path

from rlpipe.core.errors import ConfigError
from rlpipe.core.files import read_json
from rlpipe.core.secrets import HIDDEN, scrub
from rlpipe.pipeline.run_folder import RunFolder

LINK_VERSION = 1
UI_PORT = 5000
TRAINING_VIEW = "?workflowType=machine_learning"  # without it, the UI opens its GenAI view
_SQLITE = "sqlite:///"


def resolve_uri(configured: str | None, used_before: str | None = None) -> str:
    """A run stays with the store it began in, if that still exists, unless told otherwise."""
    default = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
    if used_before:
        file = sqlite_file(used_before)
        if used_before == scrub(default) or (file and not file.parent.exists()):
            used_before = None  # the default has its credentials, or the run has been moved
    uri = configured or used_before or default
    if HIDDEN in uri:
        raise ConfigError(
            f"tracking.uri: the credentials in {uri} were not stored. "
            "Pass tracking.uri again, or set MLFLOW_TRACKING_URI."
        )
    if "://" not in uri and uri.endswith((".db", ".sqlite")):
        uri = _SQLITE + uri  # MLflow would take it for a folder
    if uri.startswith(_SQLITE):
        path, mark, query = uri.removeprefix(_SQLITE).partition("?")
        return f"{_SQLITE}{Path(path).expanduser().resolve()}{mark}{query}"
    return uri


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]) if uri.startswith(_SQLITE) else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def read_link(folder: RunFolder) -> dict[str, str] | None:
    """The store, experiment and run that this folder was last sent to."""
    return read_json(folder.mlflow_link, LINK_VERSION) if folder.mlflow_link.exists() else None


def directions(link: dict[str, str]) -> str:
    uri = link["uri"]
    page = f"/#/experiments/{link['experimentId']}/runs/{link['runId']}{TRAINING_VIEW}"
    if is_server(uri):
        return re.sub(r"//[^/]*@", "//", uri).rstrip("/") + page
    store = "" if uri == scrub(resolve_uri(None)) else " " + shlex.quote(f"tracking.uri={uri}")
    return f"python -m rlpipe ui{store}, then http://127.0.0.1:{UI_PORT}{page}"
