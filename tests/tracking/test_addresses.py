from pathlib import Path

import pytest
import sqlalchemy

from rlpipe import ConfigError
from rlpipe.tracking.addresses import (
    how_to_open,
    is_same_database,
    remember_port,
    resolve_uri,
    sqlite_file,
)
from support.commands import refusal

SERVER, STORED = "http://me:password@127.0.0.1:9", "http://me:***@127.0.0.1:9"


def test_the_config_beats_the_store_used_before_which_beats_the_environment(monkeypatch):
    here = f"sqlite:///{Path.cwd()}"
    assert resolve_uri(None) == f"{here}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", SERVER)
    assert resolve_uri(None) == SERVER
    assert resolve_uri(None, f"{here}/before.db") == f"{here}/before.db"
    assert resolve_uri(None, f"{here}/gone/before.db") == SERVER
    assert resolve_uri("mine.db", f"{here}/before.db") == f"{here}/mine.db"


def test_credentials_have_to_be_given_again(monkeypatch):
    with pytest.raises(ConfigError, match="MLFLOW_TRACKING_URI"):
        resolve_uri(None, STORED)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", SERVER)
    assert resolve_uri(None, STORED) == SERVER


@pytest.mark.parametrize(
    ("uri", "start"),
    [
        (STORED, "http://127.0.0.1:9/#/experiments/1/runs/abc"),
        ("sqlite:////a b.db", "python -m rlpipe ui 'tracking.uri=sqlite:////a b.db', then http"),
    ],
)
def test_directions(uri, start):
    assert how_to_open({"uri": uri, "experimentId": "1", "runId": "abc"}).startswith(start)


def test_links_name_the_port_that_their_store_was_last_served_on(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    remember_port(resolve_uri(None), 5077)
    served, other = (
        how_to_open({"uri": resolve_uri(name), "experimentId": "1", "runId": "abc"})
        for name in ("mlflow.db", "other.db")
    )
    assert served.startswith("python -m rlpipe ui --port 5077, then http://127.0.0.1:5077/#/")
    assert "other.db, then http://127.0.0.1:5000/#/" in other


@pytest.mark.parametrize(
    ("uri", "text"),
    [
        ("htp://me:password@127.0.0.1:9", "Did you mean http?"),
        ("postgres://127.0.0.1/db", "Did you mean postgresql?"),
        ("sqlite://mlflow.db", "three slashes"),
        ("http:/127.0.0.1:9", "two slashes"),
        ("127.0.0.1:9", "http:// or https://"),
        ("postgresql+absent://127.0.0.1/db", "needs the driver absent"),
    ],
)
def test_a_misspelt_uri_is_refused_before_training(uri, text):
    message = refusal("train", f"tracking.uri={uri}")
    assert text in message
    assert "password" not in message


def test_sqlalchemy_opens_the_file_that_is_meant(monkeypatch):
    folder = Path("feature%2Fx?").resolve()
    folder.mkdir()
    monkeypatch.chdir(folder)
    uri = resolve_uri(None)
    assert Path(sqlalchemy.make_url(uri).database) == sqlite_file(uri) == folder / "mlflow.db"
    assert resolve_uri(uri) == uri


def test_a_database_is_the_same_through_any_driver_and_user():
    assert is_same_database("postgresql+psycopg://a:b@host/db", "postgresql://c@host/db?x=1")
    assert not is_same_database("postgresql://a@host/study", "postgresql://a@host/db")
