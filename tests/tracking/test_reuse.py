"""One uploader for several runs."""

import signal
from pathlib import Path

import pytest

import rlpipe
from rlpipe.tracking.uploader_process import reusing_uploaders, start_uploader_early
from support.commands import call, finish, refusal, result_in
from support.processes import held, hold, members, running, until
from support.tracking import assert_mirrored, new_store, runs, tracked
from support.uploaders import uploaders

NOTE = "+callbacks.note._target_=support.uploaders.NoteUploaders"
HOLD_THE_NEXT = "+callbacks.next._target_=support.uploaders.HoldTheNextRun"


def served_by(*folders):
    return [Path(folder, "uploaders").read_text() for folder in folders]


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_multirun_has_one_uploader_for_each_process_and_leaves_none(jobs):
    store, folders = new_store(), [f"run/seed={seed}" for seed in (1, 2, 3)]
    with running("train", "-m", f"--jobs={jobs}", *tracked("seed=1,2,3", NOTE)) as process:
        assert finish(process).code == 0
        assert not [own for own in members(process) if "rlpipe.tracking.uploader" in own.cmdline()]
    assert len(set(served_by(*folders))) == jobs
    for folder in folders:
        assert_mirrored(store, folder)


@pytest.mark.slow
def test_a_run_with_another_store_or_environment_gets_a_new_uploader(monkeypatch):
    first, second = new_store(), new_store("other.db")
    with reusing_uploaders():
        start_uploader_early()
        early = uploaders()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
        rlpipe.train(tracked("run.dir=a", NOTE))
        rlpipe.train(tracked("run.dir=b", NOTE, "tracking.uri=sqlite:///mlflow.db"))
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "another")
        rlpipe.train(tracked("run.dir=c", NOTE, "tracking.uri=sqlite:///mlflow.db"))
    assert served_by("a") == [str(early)]
    assert (len(set(served_by(*"abc"))), uploaders()) == (3, [])
    for store, folder in zip((second, first, first), "abc", strict=True):
        assert_mirrored(store, folder)


@pytest.mark.slow
def test_a_run_that_cannot_be_synced_does_not_harm_the_next():
    store = new_store()
    store.delete_experiment(store.create_experiment("gone"))
    code, _, err = call("train", "-m", *tracked("tracking.experiment=first,gone,last"))
    folders = [f"run/tracking.experiment={name}" for name in ("first", "gone", "last")]
    assert (code, err.count("not fully synced")) == (0, 1)
    assert [result_in(folder)["synced"] for folder in folders] == [True, False, True]
    assert (len(runs(store, "last")), uploaders()) == (1, [])


@pytest.mark.slow
def test_an_idle_uploader_ends_with_a_command_that_is_killed():
    new_store()
    Path("go").touch()  # until the first job has ended
    command = tracked("tracking.enabled=true,false", hold(20), HOLD_THE_NEXT)
    with running("train", "-m", *command) as process:
        held()
        assert len(uploaders(process.pid)) == 1
        process.send_signal(signal.SIGKILL)
        until(lambda: not members(process))


def test_a_refused_run_leaves_no_uploader_and_no_store():
    assert "no environment is called" in refusal("train", *tracked("env.id=Nowhere-v0"))
    assert not uploaders()
