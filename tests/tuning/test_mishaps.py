"""Runs that cannot write, crash or diverge, and what a sweep then says."""

from pathlib import Path

import pytest

from rlpipe.config.compose import Composer
from rlpipe.tuning.jobs import Job, run_job
from support.commands import call
from support.processes import UNPRIVILEGED, shell
from support.sweeps import BASE, report, sweep_file, trouble

SMALL = {"trials": 2, "seeds": 1, "rungs": 1, "confirm": {"top": 2, "seeds": 3}}
NEAR_THE_TOP = {"env.kwargs.x": {"low": 0.2, "high": 0.4}}


def outcome(*overrides):
    settings = Composer().settings([*BASE, f"run.dir={Path('trial/run').resolve()}", *overrides])
    return run_job(Job(settings, (), frozenset(), settings.config.train.budget))


def codes():
    return [note["code"] for note in report()["notes"]]


@pytest.mark.parametrize(
    "file", ["trial", "trial/run", "trial/.run.lock/in_the_way", "trial/run/.lock/in_the_way"]
)
def test_a_folder_or_lock_that_cannot_be_made_is_no_crash(file):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).touch()
    assert outcome().status == "unwritable"


@pytest.mark.slow
def test_a_read_only_run_folder_fails_no_trial():
    file = sweep_file([trouble({"trials/0000": "full"})], trials=1, seeds=1)
    assert call("sweep", file).code == 1
    trouble({})
    run = "study/trials/0000/seed=1000"
    done = shell(
        f"chmod a-w {run}; rlpipe sweep {file}; c=$?; chmod u+w {run}; exit $c", *UNPRIVILEGED
    )
    assert (done.returncode, codes()) == (1, ["cannot_write"]), done.stderr
    assert (call("sweep", file).code, report()["trials"][0]["state"]) == (0, "complete")


@pytest.mark.parametrize(
    ("kind", "status"), [("own file", "unwritable"), ("stop", "interrupted"), ("bug", "failed")]
)
def test_only_a_crash_is_a_failure(kind, status):
    assert outcome(trouble({"run": kind})).status == status


def test_the_worst_score_is_no_better_than_a_gates():
    script = "+eval.env.kwargs.script=[0,0,0,0,-9]"  # only the gate gets to its end
    found = outcome("env.id=support.envs:Scripted-v0", script)
    assert found.lowest == found.gate_mean < 0


@pytest.mark.slow
def test_a_full_disk_stops_each_stage_and_costs_nothing():
    keys = {**SMALL, "params": NEAR_THE_TOP}
    assert call("sweep", sweep_file(dir="reference", **keys)).code == 0
    for stage in ("trials/0001", "choosing/", "scoring/baseline"):
        code, out, err = call("sweep", sweep_file([trouble({stage: "full"})], **keys))
        assert (code, report()["status"], codes()) == (1, "failed", ["cannot_write"])
        assert "File too large" in err.splitlines()[-1]
        assert "python -m rlpipe sweep" in out
        assert "failed" not in [trial["state"] for trial in report()["trials"]]
        assert report()["best"]["clearlyBetter"] is None
    assert call("sweep", sweep_file([trouble({})], **keys)).code == 0
    assert report() == report("reference")


@pytest.mark.slow
def test_no_verdict_rests_on_a_crash():
    plan = {"scoring/baseline": "bug", "0000/seed=2001": "bug", "0001/seed=2002": "nan"}
    file = sweep_file([trouble(plan)], **SMALL, params=NEAR_THE_TOP)
    code, out, _ = call("sweep", file)
    found = report()
    assert (code, found["best"]["clearlyBetter"], "better" in out) == (0, None, False)
    assert found["baseline"]["crashedSeeds"] == [3000, 3001, 3002]
    mishaps = {c["number"]: (c["crashedSeeds"], c["divergedSeeds"]) for c in found["candidates"]}
    assert mishaps == {0: ([2001], []), 1: ([], [2002])}
    assert sorted(codes()) == ["crashed_in_choosing", "crashed_in_scoring", "diverged_in_choosing"]
    assert all(note["message"] in out for note in found["notes"])
    assert "ValueError: bug" in out

    trouble({})
    assert call("sweep", file).code == 0
    assert (report()["best"]["clearlyBetter"], codes()) == (True, ["diverged_in_choosing"])


def test_an_exit_in_the_users_code_is_a_crash():
    assert outcome(trouble({"run": "quit"})).status == "failed"


@pytest.mark.slow
def test_an_environment_that_changes_folder_moves_nothing():
    here = Path.cwd()
    Path("elsewhere").mkdir()
    base = [f"+env.kwargs.moves_to='{here / 'elsewhere'}'", "tracking.enabled=true"]
    file = sweep_file(base, trials=1, seeds=1, storage="sqlite:///study.db")
    assert call("sweep", file).code == 0
    assert not list((here / "elsewhere").iterdir())
    assert all((here / name).exists() for name in ("study/sweep.json", "study.db", "mlflow.db"))
