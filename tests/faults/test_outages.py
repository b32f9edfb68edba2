"""A real MLflow server that is down, dies, hangs or refuses."""

import itertools
import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.store import open_store
from rlpipe.tracking.uploader_process import uploader_for
from support.commands import call, files, finish, refusal, result_in
from support.ports import free_port
from support.processes import held, hold, running, until
from support.servers import Server, proxy
from support.tracking import assert_mirrored, history, new_store, tracked
from support.training import train

pytestmark = pytest.mark.slow
DENSE = ("train.steps=900", "tracking.step_interval=1")  # three batches of points


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    if request.param == "sqlite":
        store = new_store(folder / "mlflow.db").tracking_uri
    else:
        from support.postgres import new_database

        store = new_database(request.getfixturevalue("postgres_server"))
    server = Server(store, folder)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def assert_only_the_copy_is_late(outcome):
    code, _, err = outcome
    result = result_in("run")
    assert (code, result["status"], result["synced"]) == (0, "finished", False)
    assert result["weightsSha256"] == train(*DENSE).weights_sha256
    assert "not fully synced" in err
    assert f"python -m rlpipe sync {Path('run').resolve()}" in err


def sends_points(path, body):
    return path.endswith("log-batch") and b"step/reward" in body


def test_a_server_that_dies_midway_and_is_down_at_the_next_start(server):
    store, command = open_store(server.uri), tracked(*DENSE, f"tracking.uri={server.uri}")
    with running("train", *command, "checkpoint.every=400", hold(400)) as process:
        until(Path("run/mlflow.json").exists)
        run_id = json.loads(Path("run/mlflow.json").read_text())["runId"]
        until(lambda: history(store, run_id, "step/reward"))
        server.kill()
        Path("go").touch()
        try:
            late = call("train", *command, "run.dir=late")
            assert_only_the_copy_is_late(finish(process))
        finally:
            server.start()
    assert (late.code, result_in("late")["synced"], result_in("late")["runId"]) == (0, False, None)
    assert call("sync", "run", "late").code == 0
    assert result_in("run")["runId"] == run_id
    assert_mirrored(store, "run")
    assert_mirrored(store, "late")


def test_only_the_uploaders_own_lines_reach_its_pipe(server):
    """Nobody reads it until the end, and MLflow prints two links for each trial that it closes."""
    train("run.dir=run")
    uploader = uploader_for(Path("run").resolve(), server.uri)
    try:
        uploader.ask_to_finish()
        lines = set(iter(lambda: uploader.child.stdout.readline() or b"synced\n", b"synced\n"))
        assert uploader.is_alive
    finally:
        uploader.kill()
    assert lines == {b"progress\n"}


@pytest.mark.parametrize("answer", [429, 503, "hang"])
def test_a_server_that_stops_taking_points(server, answer, monkeypatch):
    batches, broken = itertools.count(), True

    def fault(path, body):
        if broken and sends_points(path, body) and next(batches):
            monkeypatch.setattr("rlpipe.tracking.tracker._PATIENCE_SECONDS", 2.0)
            return answer
        return None

    with proxy(server.port, fault) as uri:
        assert_only_the_copy_is_late(call("train", *tracked(*DENSE, f"tracking.uri={uri}")))
        store = open_store(server.uri)
        assert 0 < len(history(store, result_in("run")["runId"], "step/reward")) < 900
        broken = False
        monkeypatch.setattr("rlpipe.tracking.tracker._PATIENCE_SECONDS", 20.0)
        assert call("sync", "run").code == 0
    assert_mirrored(store)


@pytest.mark.parametrize("server", ["sqlite"], indirect=True)
def test_a_server_error_is_not_taken_for_a_refusal_to_delete_an_abandoned_attempt(server):
    run_id, answers = train(*tracked(f"tracking.uri={server.uri}")).run_id, iter([501])
    RunFolder("run").renew_key()  # as a script's is, when it starts again

    def fault(path, body):
        return next(answers, None) if path.endswith("runs/delete") else None

    with proxy(server.port, fault) as uri:
        assert call("sync", "run", f"tracking.uri={uri}").code == 0
    assert open_store(server.uri).get_run(run_id).info.lifecycle_stage == "deleted"


def test_a_lost_reply_doubles_nothing(server):
    seen = set()

    def fault(path, body):
        is_first = (path, b"gate/" in body, sends_points(path, body)) not in seen
        seen.add((path, b"gate/" in body, sends_points(path, body)))
        return "lose the reply" if is_first and path.endswith(("log-batch", "create")) else None

    with proxy(server.port, fault) as uri:
        assert call("train", *tracked(*DENSE, f"tracking.uri={uri}")).code == 0
    assert_mirrored(open_store(server.uri))


@pytest.mark.parametrize("server", ["sqlite"], indirect=True)
def test_sending_the_same_files_again_does_not_prolong_the_wait(server):
    with (
        proxy(server.port, lambda path, body: 503 if b"gate/mean" in body else None) as uri,
        running("train", *tracked(*DENSE, f"tracking.uri={uri}")) as process,
    ):
        assert_only_the_copy_is_late(finish(process))


def test_a_signal_cuts_short_the_wait_for_a_hung_server():
    with (
        proxy(None, lambda path, body: "hang") as uri,
        running("train", *tracked(f"tracking.uri={uri}")) as process,
    ):
        until(Path("run/result.json").exists)
        process.send_signal(signal.SIGTERM)
        code, _, err = finish(process)
    assert (code, result_in("run")["status"]) == (0, "finished")
    assert "no time to wait" in err


def test_an_uploader_that_is_killed_is_replaced():
    store = new_store()
    with running("train", *tracked(hold(20))) as process:
        held()
        (uploader,) = psutil.Process(process.pid).children()
        os.kill(uploader.pid, signal.SIGKILL)
        Path("go").touch()
        assert finish(process).code == 0
    assert_mirrored(store)


def test_a_run_id_on_a_server_that_is_down():
    uri = f"tracking.uri=http://127.0.0.1:{free_port()}"
    assert "does not answer" in refusal("eval", "0" * 32, uri)


def test_a_deleted_run_is_sent_again_and_a_deleted_experiment_can_be_replaced():
    store = new_store()
    assert call("train", *tracked()).code == 0
    store.delete_run(deleted := result_in("run")["runId"])
    code, _, err = call("sync", "run")
    assert (code, f"run {deleted} is deleted" in err) == (0, True)
    assert_mirrored(store)

    store.delete_experiment(store.get_experiment_by_name("rlpipe").experiment_id)
    code, _, err = call("sync", "run")
    assert (code, "tracking.experiment=NAME" in err) == (1, True)
    assert call("sync", "run", "tracking.experiment=other").code == 0
    assert_mirrored(store)


def test_a_database_password_is_stored_nowhere(postgres_url, monkeypatch):
    password = postgres_url.partition("@")[0].rpartition(":")[2]
    code, out, err = call("train", *tracked(f"tracking.uri={postgres_url}"))
    store = open_store(postgres_url)
    assert code == 0
    assert_mirrored(store)
    record = store.get_run(result_in("run")["runId"]).to_dictionary()
    assert password not in f"{out}{err}{record}{files()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres_url)
    assert call("sync", "run").code == 0
