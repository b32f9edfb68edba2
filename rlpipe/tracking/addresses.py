"""Resolves and checks tracking URIs, and tells the user how to open a run in MLflow's UI."""

import os
import re
import shlex
import zlib
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from rlpipe.core.disk import write_text
from rlpipe.core.errors import ConfigError, DamagedFile, install_extra, suggest
from rlpipe.core.files import read_json
from rlpipe.core.secrets import HIDDEN, scrub
from rlpipe.store.run_folder import RunFolder

LINK_VERSION = 1
UI_PORT = 5000
TRAINING_VIEW = "?workflowType=machine_learning"  # without it, the UI opens its GenAI view
_SQLITE = "sqlite:///"
_SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "file", "databricks")


def resolve_uri(configured: str | None, used_before: str | None = None) -> str:
    """The tracking URI: `configured`, else the run's earlier store if it exists, else a default."""
    uri = _chosen_uri(configured, used_before)
    if HIDDEN in uri:
        raise ConfigError(
            f"tracking.uri: the credentials in {uri} were not stored. "
            "Pass tracking.uri again, or set MLFLOW_TRACKING_URI."
        )
    if "://" not in uri and uri.endswith((".db", ".sqlite")):
        uri = sqlite_uri(Path(uri))  # MLflow would take it for a folder
    if file := sqlite_file(uri):
        _, mark, query = uri.partition("?")
        return sqlite_uri(file.expanduser().resolve()) + mark + query
    _check_scheme(uri)
    return uri


def stored_uri(configured: str | None, used_before: str | None) -> str:
    """What the `tracking.uri` in a run's own config means, from any working folder.

    A relative path meant the folder that the run was started from, which may not be this one.
    """
    file = sqlite_file(used_before or "")
    if configured and file and file.parent.exists() and resolve_uri(configured) != configured:
        configured = used_before
    return _chosen_uri(configured, used_before)


def _chosen_uri(configured: str | None, used_before: str | None) -> str:
    default = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
    if used_before:
        file = sqlite_file(used_before)
        if used_before == scrub(default) or (file and not file.parent.exists()):
            used_before = None  # the default is the same with credentials, or the run was moved
    return configured or used_before or default


def _check_scheme(uri: str) -> None:
    """Refuses a malformed URI, which would otherwise look like an outage when the run ends."""
    shown = f"tracking.uri: {scrub(uri)}"
    if re.fullmatch(r"[\w.\-]+:\d+/?", uri):
        raise ConfigError(f"{shown} needs http:// or https:// in front.")
    if not (match := re.match(r"([a-zA-Z]\w*)(\+\w+)?:(//)?", uri)):
        return  # a folder, or `databricks`
    scheme, driver, slashes = match.groups()
    if scheme not in _SCHEMES:
        if scheme not in entry_points(group="mlflow.tracking_store").names:
            raise ConfigError(f"{shown} has an unknown scheme. {suggest(scheme, _SCHEMES)}")
    elif scheme == "sqlite" and not driver:
        raise ConfigError(f"{shown} needs three slashes, as in {_SQLITE}mlflow.db.")
    elif not slashes and scheme != "file":
        raise ConfigError(f"{shown} needs two slashes after {scheme}:.")
    elif scheme == "postgresql":
        drivers = [driver[1:]] if driver else ["psycopg", "psycopg2"]
        if not any(map(find_spec, drivers)):
            hint = install_extra("postgres") if "psycopg" in drivers else "Install it."
            raise ConfigError(f"{shown} needs the driver {drivers[0]}. {hint}")


def registry_uri(tracking_uri: str) -> str:
    own = os.environ.get("MLFLOW_REGISTRY_URI")
    return resolve_uri(own) if own else tracking_uri


def check_databricks(uri: str, experiment: str, publishes: bool) -> None:
    """Refuses before training what Databricks would refuse after it."""
    if uri.startswith("databricks") and not experiment.startswith("/"):
        raise ConfigError(
            f"tracking.experiment={experiment}: on Databricks it is a path in the workspace, such "
            f"as /Shared/{experiment}."
        )
    if publishes and registry_uri(uri).startswith("databricks"):
        raise ConfigError(
            "publish.model_name: Databricks' registries lack the aliases or the searches that "
            "promotion needs. Set MLFLOW_REGISTRY_URI to another registry, or use `rlpipe export`."
        )


def served_files(database: Path) -> Path:
    """Where `rlpipe ui` keeps the files of the experiments that were made in it."""
    return database.parent / "mlartifacts"


def sqlite_file(uri: str) -> Path | None:
    path = uri.removeprefix(_SQLITE).partition("?")[0]
    return Path(unquote(path)) if uri.startswith(_SQLITE) else None


def sqlite_uri(file: Path) -> str:
    """The URI of a SQLite file. To stay readable, it escapes only what SQLAlchemy would misread."""
    return _SQLITE + str(file).replace("%", "%25").replace("?", "%3F")


def is_same_database(url: str, resolved_uri: str) -> bool:
    """Whether two URLs name the same database, ignoring drivers, users and options."""
    both = (resolve_uri(url) if sqlite_file(url) else url, resolved_uri)
    return len({re.sub(r"\+\w+(?=://)|(?<=://)[^/]*@|\?.*", "", uri) for uri in both}) == 1


def is_missing(uri: str) -> bool:
    """Whether `uri` is a SQLite file that does not exist. Querying it would create it."""
    file = sqlite_file(uri)
    return bool(file and not file.exists())


def is_run_id(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32}", text))


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def read_link(folder: RunFolder) -> dict[str, str] | None:
    """The store, experiment and run that this folder was last sent to."""
    try:
        return read_json(folder.mlflow_link, LINK_VERSION)
    except DamagedFile:
        return None  # the next sync finds the run by its key, and writes this again


def how_to_open(link: dict[str, str]) -> str:
    """How to open the run in MLflow's UI: its URL, after a `ui` command unless on a server."""
    uri = link["uri"]
    page = f"/#/experiments/{link['experimentId']}/runs/{link['runId']}{TRAINING_VIEW}"
    if is_server(uri):
        return re.sub(r"//[^/]*@", "//", uri).rstrip("/") + page
    store = " " + shlex.quote(f"tracking.uri={uri}")
    with suppress(ConfigError):  # a bad default URI is no concern of this run
        store = "" if uri == scrub(resolve_uri(None)) else store
    port = _last_port(uri)
    option = "" if port == UI_PORT else f" --port {port}"
    return f"python -m rlpipe ui{store}{option}, then http://127.0.0.1:{port}{page}"


def remember_port(uri: str, port: int) -> None:
    """Notes where `rlpipe ui` serves this store, so that later links to its runs lead there."""
    with suppress(OSError, RuntimeError):  # there may be no home folder, or a read-only one
        write_text(_port_file(uri), str(port))


def _last_port(uri: str) -> int:
    with suppress(OSError, RuntimeError, ValueError):
        return int(_port_file(uri).read_bytes())
    return UI_PORT


def _port_file(uri: str) -> Path:
    """A file in the user's cache, since users who share a store each have their own port."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return cache / "rlpipe" / "ports" / f"{zlib.crc32(os.fsencode(scrub(uri))):08x}"
