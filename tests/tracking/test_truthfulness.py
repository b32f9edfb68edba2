"""MLflow shows nothing stale as current, and what people did there is left alone."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import rlpipe
from rlpipe.store.study_folder import StudyFolder
from rlpipe.tracking.uploader_process import reusing_uploaders
from support.commands import call, finish, refusal, result_in
from support.processes import held, hold, running, until
from support.sweeps import report, sweep_file
from support.tracking import artifacts, assert_mirrored, client, new_store, runs, tracked

pytestmark = pytest.mark.slow

NOTE = "mlflow.note.content"


def test_an_extended_run_loses_its_verdict_until_it_has_a_new_one():
    store = new_store()
    run_id = rlpipe.train(tracked("gate.min_return=-99", "publish.model_name=walker")).run_id
    assert "rlpipe.model" in store.get_run(run_id).data.tags
    with running("train", *tracked("train.steps=200", "gate.episodes=0", hold(70))) as process:
        held()
        until(lambda: "result.json" not in artifacts(store, run_id))
        during = store.get_run(run_id)
        Path("go").touch()
        assert finish(process).code == 0
    assert (during.info.status, during.data.tags["rlpipe.status"]) == ("RUNNING", "running")
    assert not {"rlpipe.verdict", "rlpipe.model"} & during.data.tags.keys()
    assert "PASSED" not in during.data.tags[NOTE]
    assert math.isnan(during.data.metrics["gate/mean"])
    assert math.isnan(during.data.metrics["final/steps"])
    after = store.get_run(run_id).data
    assert (after.tags["rlpipe.verdict"], after.metrics["final/steps"]) == ("none", 200)
    assert math.isnan(after.metrics["gate/mean"])


def test_an_extended_study_shows_only_the_best_so_far_until_it_has_a_new_winner():
    store = new_store()
    file = sweep_file(["tracking.enabled=true", hold(15)], confirm={"top": 1, "seeds": 2})
    Path("go").touch()
    assert call("sweep", file, "trials=2").code == 0
    study_id = runs(store)[-1].info.run_id

    def assert_undecided(status, outcome):
        *trials, study = runs(store)
        tags, note = study.data.tags, study.data.tags[NOTE]
        assert (study.info.status, tags["rlpipe.status"]) == (status, outcome.lower())
        assert f"**Outcome** ` {outcome} `\n**Best so far** ` trial 1: env.kwargs.x=" in note
        assert not {"rlpipe.verdict", "rlpipe.best.clearly_better"} & tags.keys()
        assert math.isnan(study.data.metrics["best/confirmed_score"])
        assert math.isnan(study.data.metrics["baseline/confirmed_score"])
        assert not [trial for trial in trials if "rlpipe.winner" in trial.data.tags]
        return trials[0].info.status, trials[0].data.tags["rlpipe.state"]

    Path("go").unlink()
    with running("sweep", file):
        until(lambda: len(runs(store)) == 4 and "rlpipe.state" in runs(store)[0].data.tags)
        until(lambda: "plots/history.png" not in artifacts(store, study_id))
        assert assert_undecided("RUNNING", "Running") == ("RUNNING", "running")
    until(lambda: not StudyFolder("study").is_in_use())
    assert call("sync", "study").code == 0
    assert assert_undecided("KILLED", "Killed") == ("KILLED", "unfinished")

    Path("go").touch()
    assert call("sweep", file).code == 0
    study = store.get_run(study_id)
    assert (study.info.status, study.data.tags["rlpipe.verdict"]) == ("FINISHED", "better")
    assert study.data.metrics["best/confirmed_score"] == report()["best"]["confirmedScore"]
    assert sum("rlpipe.winner" in run.data.tags for run in runs(store)) == 1
    assert "plots/history.png" in artifacts(store, study_id)

    store.update_run(study_id, name="the good one")
    assert (call("sweep", file).code, call("sync", "study").code) == (0, 0)
    again = store.get_run(study_id).info
    assert (again.run_name, again.end_time) == ("the good one", study.info.end_time)


def test_a_remark_in_the_description_is_kept_and_the_verdict_beside_it_is_renewed():
    store = new_store()
    run_id = rlpipe.train(tracked("gate.min_return=-99")).run_id
    store.set_tag(run_id, NOTE, f"Ship it?\n\n{store.get_run(run_id).data.tags[NOTE]}\n\nAsk Kim.")
    rlpipe.train(tracked("gate.min_return=99"))
    above, own, below = store.get_run(run_id).data.tags[NOTE].split("\n\n")
    assert (above, "FAILED against 99" in own, below) == ("Ship it?", True, "Ask Kim.")
    store.set_tag(run_id, NOTE, "All mine")
    rlpipe.train(tracked("gate.min_return=-99"))
    assert store.get_run(run_id).data.tags[NOTE] == "All mine"


def test_a_sync_keeps_the_name_and_the_duration_and_a_new_name_is_sent():
    store = new_store()
    run_id = rlpipe.train(tracked()).run_id
    store.update_run(run_id, name="the good one")
    before = store.get_run(run_id).info
    assert call("sync", "run").code == 0
    after = store.get_run(run_id).info
    assert (after.run_name, after.end_time) == ("the good one", before.end_time)
    assert call("train", *tracked("train.steps=65")).code == 0
    assert store.get_run(run_id).info.run_name == "the good one"
    assert call("train", *tracked("run.name=typed", "train.steps=70")).code == 0
    assert store.get_run(run_id).info.run_name == "typed"


def test_what_changes_in_a_finished_run_is_sent_even_if_tracking_was_off_then():
    store = new_store()
    with reusing_uploaders():
        run_id = rlpipe.train(tracked("gate.min_return=-99")).run_id
        rlpipe.train(tracked("gate.min_return=-99", "run.name=typed", "+run.tags.team=blue"))
        run = store.get_run(run_id)
        assert (run.info.run_name, run.data.tags.get("team")) == ("typed", "blue")
        assert rlpipe.train(tracked("gate.min_return=99", "tracking.enabled=false")).run_id is None
        assert rlpipe.train(tracked("gate.min_return=99")).run_id == run_id
    assert store.get_run(run_id).data.tags["rlpipe.verdict"] == "failed"


def test_an_experiment_made_in_the_ui_gets_its_runs_models_and_sweeps():
    store = new_store()
    experiment = store.create_experiment("rlpipe", "mlflow-artifacts:/1")
    result = rlpipe.train(tracked("publish.model_name=walker"))
    assert (result.synced, runs(store)[0].info.status) == (True, "FINISHED")
    assert Path("mlartifacts/1", result.run_id, "artifacts/result.json").exists()
    assert "mlflow.sharedViewState.rlpipe" in store.get_experiment(experiment).tags
    Path("run").rename("moved")
    for address in result.run_id, "models:/walker@champion":
        assert rlpipe.load_policy(address).act([0.0, 0.0]) in (0, 1)
    assert call("sweep", sweep_file(["tracking.enabled=true"], trials=1))[::2] == (0, "")


def test_an_older_mlflows_database_is_never_changed():
    new_store("newer.db")
    new_store()
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.execute("DROP TABLE registered_model_aliases")
    before = Path("mlflow.db").read_bytes()
    for command in ["eval", "models:/a@b"], ["compare", "mine"], ["ui", "--port", "0"]:
        assert "mlflow db upgrade" in refusal(*command)
    code, _, err = call("train", *tracked())
    assert (code, "mlflow db upgrade" in err, result_in("run")["synced"]) == (0, True, False)
    assert Path("mlflow.db").read_bytes() == before
    assert call("sync", "run", "tracking.uri=newer.db").code == 0
    assert_mirrored(client("newer.db"))
