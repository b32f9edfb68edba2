import json
from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend
from optuna_dashboard import wsgi

import rlpipe
from support.commands import call, refusal, spawn
from support.sweeps import X, report, sweep_file
from support.tracking import artifacts, history, new_store, runs


def states():
    return [trial["state"] for trial in report()["trials"]]


@pytest.mark.slow
def test_it_finds_the_known_best_and_hands_it_over():
    code, out, err = call("sweep", sweep_file(trials=25, confirm={"top": 2, "seeds": 3}))
    assert (code, err) == (0, "")
    trials, best, baseline = (report()[key] for key in ("trials", "best", "baseline"))
    x = best["params"]["env.kwargs.x"]
    assert x == pytest.approx(0.3, abs=0.05)
    assert best["tuningScore"] == best["confirmedScore"] == pytest.approx(-((x - 0.3) ** 2))
    assert (baseline["confirmedScore"], best["clearlyBetter"]) == (pytest.approx(-0.36), True)
    assert "Clearly better than the baseline" in out
    assert (report()["notes"], "Note" in out) == ([], False)

    assert {(t["state"], t["rungs"]) for t in trials} == {("complete", 2), ("pruned", 1)}
    assert {tuple(trial["seeds"]) for trial in trials} == {(1000, 1001)}
    assert (report()["candidates"][0]["seeds"], best["seeds"]) == (
        [2000, 2001, 2002],
        [3000, 3001, 3002],
    )
    assert not list(Path("study").rglob("replay"))
    assert "experiment: rlpipe" in Path("study/exp/best.yaml").read_text()
    assert rlpipe.train(["+exp=best"], config_dir="study").gate.mean == best["confirmedScore"]


@pytest.mark.slow
def test_it_says_when_the_winner_is_no_better_or_at_an_edge():
    params = {"env.kwargs.x": {"low": 0.5, "high": 0.7, "step": 0.2}}
    keys = {"params": params, "trials": 4, "confirm": {"top": 1, "seeds": 2}, "sampler": "random"}
    out = call("sweep", sweep_file(["+env.kwargs.x=0.5"], **keys)).out
    assert "NOT clearly better" in out
    assert "env.kwargs.x is at the low edge" in out


@pytest.mark.slow
def test_rungs_give_the_weights_of_one_run_and_more_trials_repeat_none():
    file = sweep_file(pruner="hyperband", objective="area")
    assert call("sweep", file).code == 0
    first = report()["trials"]
    assert call("sweep", file, "trials=6").code == 0
    assert report()["trials"][:3] == first
    assert len({trial["params"]["env.kwargs.x"] for trial in report()["trials"]}) == 6

    staged = Path("study/trials", f"{report()['best']['number']:04d}", "seed=1000/result.json")
    whole = rlpipe.train(["+exp=best", "seed=1000"], config_dir="study")
    assert json.loads(staged.read_text())["weightsSha256"] == whole.weights_sha256

    assert "params.env.kwargs.x" in refusal("sweep", file, "params.env.kwargs.x.high=2")
    assert "base.agent.discount (0.99, now 0.5)" in refusal("sweep", file, "agent.discount=0.5")
    Path("study/optuna.log").unlink()
    code, _, err = call("sweep", file)
    assert (code, "more trials than the 0 in" in err) == (2, True)
    assert len(report()["trials"]) == 6


@pytest.mark.slow
def test_steps_to_threshold_is_minimised():
    params = {"env.kwargs.x": {"choices": [0.3, 0.9]}}
    keys = {"params": params, "objective": "steps_to_threshold", "trials": 5, "sampler": "random"}
    assert call("sweep", sweep_file(["gate.min_return=-0.1"], **keys)).code == 0
    assert {(t["params"]["env.kwargs.x"], t["value"]) for t in report()["trials"]} == {
        (0.3, 10),
        (0.9, 40),
    }
    assert report()["best"]["tuningScore"] == 10


@pytest.mark.slow
def test_crashes_and_divergence_cost_only_their_own_trials():
    params = {**X, "env.kwargs.fault": {"choices": [None, "crash", "nan"]}}
    assert (
        call("sweep", sweep_file(params=params, trials=9, sampler="random", pruner="none")).code
        == 0
    )
    by_fault = {}
    for trial in report()["trials"]:
        by_fault.setdefault(trial["params"]["env.kwargs.fault"], []).append(trial)
    assert {trial["state"] for trial in by_fault[None]} == {"complete"}
    assert {(t["state"], t["error"]) for t in by_fault["crash"]} == {
        ("failed", "ValueError: the simulator broke")
    }
    record = Path("study/trials", f"{by_fault['crash'][0]['number']:04d}", "trial.json")
    assert "Traceback" in json.loads(record.read_text())["traceback"]
    assert "trials_failed" in [note["code"] for note in report()["notes"]]
    diverged = by_fault["nan"][-1]
    earlier = [trial["value"] for trial in by_fault[None] if trial["number"] < diverged["number"]]
    assert (diverged["state"], diverged["diverged"], diverged["value"]) == (
        "pruned",
        2,
        min(earlier),
    )


@pytest.mark.slow
def test_the_same_failure_in_every_early_trial_ends_the_sweep():
    code, _, err = call("sweep", sweep_file(["+env.kwargs.fault=crash"], trials=50))
    assert (code, states()) == (1, ["failed"] * 5)
    assert err.endswith("ValueError: the simulator broke\n")


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_worker_fails():
    code, _, err = call("sweep", sweep_file(["+env.kwargs.fault=exit"], trials=1, seeds=1))
    assert (code, err.count("is tried again")) == (1, 2)
    assert report()["trials"][0]["error"] == "Its worker died, with exit code 9."


@pytest.mark.slow
def test_mlflow_and_the_dashboard_show_the_study(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2-hunter2")
    store = new_store()
    base = ["tracking.enabled=true", "+run.tags.note=${oc.env:SECRET}"]
    file = sweep_file(base, workers=2, confirm={"top": 1, "seeds": 2})
    for trials in (2, 3, 3):
        assert spawn("sweep", file, f"trials={trials}")[::2] == (0, "")
    assert call("sync", "study").code == 0

    by_name = {run.info.run_name: run for run in runs(store)}
    assert len(runs(store)) == 4
    parent = by_name.pop("sweep-sweep")
    assert {run.info.status for run in runs(store)} == {"FINISHED"}
    assert parent.data.metrics["best/confirmed_score"] == report()["best"]["confirmedScore"]
    plots = {f"plots/{name}.png" for name in ("history", "importances", "slices")}
    assert artifacts(store, parent.info.run_id) == {
        "study.json",
        "sweep.json",
        "exp/best.yaml",
        *plots,
    }
    for trial in report()["trials"]:
        child = by_name[f"trial-{trial['number']}"]
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.data.tags["rlpipe.state"] == "complete"
        assert child.data.params == {"env.kwargs.x": str(trial["params"]["env.kwargs.x"])}
        assert history(store, child.info.run_id, "eval/return") == [
            (10, trial["value"]),
            (20, trial["value"]),
        ]
    assert not [p for p in Path().rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]

    assert "rlpipe.best.clearly_better" in parent.data.tags
    assert call("sweep", file, "confirm.top=0").code == 0
    assert not [run for run in runs(store) if "rlpipe.best.clearly_better" in run.data.tags]

    dashboard = wsgi(optuna.storages.JournalStorage(JournalFileBackend("study/optuna.log")))
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/api/studies/0", "wsgi.errors": None}
    served = json.loads(b"".join(dashboard(request, lambda *response: None)))
    assert [trial["state"] for trial in served["trials"]] == ["Complete"] * 3


def test_the_study_cannot_be_kept_in_mlflows_database():
    file = sweep_file(["tracking.enabled=true"], storage="sqlite:///mlflow.db")
    assert "cannot share a database" in refusal("sweep", file)


@pytest.mark.slow
def test_repeating_a_finished_sweep_never_takes_its_outcome_back():
    store, file = new_store(), sweep_file(["tracking.enabled=true"], confirm={"top": 1, "seeds": 2})
    assert [call("sweep", file).code for _ in range(2)] == [0, 0]
    (study,) = (run for run in runs(store) if "best/confirmed_score" in run.data.metrics)
    assert len(history(store, study.info.run_id, "best/confirmed_score")) == 1
