"""Every command, against servers that are set up as docs/teams.md says."""

import json
import os
from pathlib import Path

import pytest

import rlpipe
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.store import open_store
from support.commands import call, refusal, result_in
from support.postgres import new_database
from support.servers import proxy
from support.sweeps import sweep_file
from support.tracking import artifacts, assert_mirrored, history, new_store, runs, tracked

pytestmark = pytest.mark.slow
PUBLISH = ("publish.model_name=walker", "gate.baseline=models:/walker@champion", "gate.margin=99")


@pytest.fixture(scope="module", params=["passwords", "bucket"])
def server(request, tmp_path_factory):
    from support import teams

    folder = tmp_path_factory.mktemp("server")
    if request.param == "passwords":
        store, serve = (
            new_database(request.getfixturevalue("postgres_server")),
            teams.with_passwords,
        )
    else:
        store, serve = new_store(folder / "mlflow.db").tracking_uri, teams.with_a_bucket
    with pytest.MonkeyPatch.context() as patch, serve(store, folder, patch) as started:
        yield started


@pytest.fixture
def store(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    return open_store(server.uri)


class LogsAnOddName(rlpipe.Callback):
    def on_episode(self, event):
        rlpipe.log("max Q(s,a)", 1.0)


def test_train_extend_promote_compare_and_load_from_elsewhere(store, monkeypatch):
    often = "checkpoint.every=20"  # so that extending it prunes some
    first = rlpipe.train(tracked(often, "gate.min_return=99"), [LogsAnOddName()])
    assert_names_are_cleaned(store.get_run(first.run_id))
    longer = tracked(often, "gate.min_return=-99", "train.steps=120", *PUBLISH)
    assert call("train", *longer).code == 0
    assert store.get_run(first.run_id).data.tags["rlpipe.verdict"] == "passed"
    assert "checkpoints/step-000000120.npz" in artifacts(store, first.run_id)

    assert call("train", *tracked(*PUBLISH, "seed=1", "run.dir=second")).code == 0
    assert result_in("second")["gate"]["baseline"]["found"] == "models:/walker/1"
    assert call("sync", "second").code == 0
    assert_mirrored(store, "second")
    tags = store.get_model_version("walker", "1").tags
    assert tags["rlpipe.requirements"] == "return >= -99"
    if login := os.environ.get("MLFLOW_TRACKING_USERNAME"):
        assert tags["rlpipe.user"] == store.get_run(first.run_id).info.user_id == login

    mean = result_in("run")["gate"]["mean"]
    Path("run").rename("moved")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert json.loads(call("eval", first.run_id, "--trust-code").out)["mean"] == mean
    assert rlpipe.load_policy("models:/walker@champion").act([0.0, 0.0]) in (0, 1)
    assert call("compare", "rlpipe").code == 0


def assert_names_are_cleaned(run):
    assert [key for key in run.data.metrics if "max" in key] == ["custom/max Q_s_a_-bdb4625a"]


def test_a_sweep_marks_its_winner(store):
    base = ["tracking.enabled=true", "tracking.experiment=swept"]
    assert call("sweep", sweep_file(base, trials=2, confirm={"top": 2, "seeds": 2})).code == 0
    *trials, study = runs(store, "swept")
    (winner,) = [run for run in trials if "rlpipe.winner" in run.data.tags]
    number = study.data.tags["rlpipe.best.trial"]
    assert winner.info.run_name == f"trial-{number}"
    page = study.data.tags["mlflow.note.content"].splitlines()
    assert "than the baseline" in page[0]
    assert f"**Winner** ` trial {number}: env.kwargs.x=" in page[1]
    assert "exp/best.yaml" in artifacts(store, study.info.run_id)


@pytest.mark.parametrize("server", ["passwords"], indirect=True)
def test_an_old_result_that_cannot_be_deleted_is_replaced(store):
    run_id = rlpipe.train(tracked("gate.min_return=-99")).run_id
    Path("run/result.json").unlink()  # as if killed while it was being extended
    assert call("sync", "run").code == 0
    stored = json.loads(Path(store.download_artifacts(run_id, "result.json", ".")).read_text())
    assert stored == {"formatVersion": 1, "status": "running"}


@pytest.mark.parametrize("server", ["passwords"], indirect=True)
def test_an_abandoned_attempt_that_cannot_be_deleted_is_marked_killed(store):
    run_id = rlpipe.train(tracked()).run_id
    RunFolder("run").renew_key()  # as a script's is, when it starts again
    assert call("sync", "run").code == 0
    info = store.get_run(run_id).info
    assert (info.status, info.lifecycle_stage) == ("KILLED", "active")


@pytest.mark.parametrize("server", ["passwords"], indirect=True)
def test_a_wrong_password_is_named_as_the_cause(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "not-the-password")
    assert "refuses the user name or password" in refusal("eval", "models:/walker@champion")


@pytest.mark.parametrize("server", ["passwords"], indirect=True)
def test_so_is_a_refused_download(server, store):
    assert (
        call("train", *tracked("publish.model_name=private", "tracking.experiment=own")).code == 0
    )
    Path("run").rename("moved")
    with proxy(server.port, lambda path, body: 403 if "mlflow-artifacts" in path else None) as uri:
        for address in "models:/private@champion", result_in("moved")["runId"]:
            assert "does not permit it (403)" in refusal("eval", address, f"tracking.uri={uri}")


@pytest.mark.parametrize("server", ["bucket"], indirect=True)
def test_asynchronous_logging_cannot_pass_for_a_sync(server, store, monkeypatch):
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    with proxy(server.port, lambda path, body: 503 if b"eval/return" in body else None) as uri:
        result = rlpipe.train(tracked(f"tracking.uri={uri}", "tracking.experiment=late"))
    assert (result.synced, history(store, result.run_id, "eval/return")) == (False, [])
