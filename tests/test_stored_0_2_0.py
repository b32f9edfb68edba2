"""What rlpipe 0.2.0 stored must always load. Never write the fixtures again.

There is a run for each kind of checkpoint and policy that 0.1.0 lacked. `recorded.json` has the
gate's mean that each gave, and each run's `run.json` has its command.
"""

import json
import shutil
from pathlib import Path

import pytest

import rlpipe
from support.commands import call, result_in
from support.sweeps import report

FIXTURES = Path(__file__).parent / "fixtures" / "stored-0.2.0"
RECORDED = json.loads((FIXTURES / "recorded.json").read_text())
CANNOT_GO_ON = ("fixed", "random", "script")


@pytest.fixture(autouse=True)
def among_the_fixtures(monkeypatch):
    shutil.copytree(FIXTURES, "copy")
    monkeypatch.chdir("copy")


def gate_mean(*arguments):
    code, out, err = call("eval", *arguments)
    assert code == 0, err
    return json.loads(out)["mean"]


def test_every_run_is_listed_and_recorded():
    listed = json.loads(call("runs", ".", "--json").out)
    assert {Path(run["dir"]).name for run in listed} == {*RECORDED["runs"], "study"}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED["runs"])
def test_a_run_gets_its_recorded_gate_mean(name):
    assert gate_mean(name, "--trust-code") == pytest.approx(RECORDED["runs"][name], rel=1e-4)
    # Many weights give the mean of so poor a policy.
    assert rlpipe.load_policy(name, trust_code=True).inner.sha256 == result_in(name)["policySha256"]


@pytest.mark.parametrize("name", RECORDED["models"])
def test_an_exported_model_gets_its_recorded_gate_mean(name):
    model = RECORDED["models"][name]
    assert gate_mean(name, *model["overrides"]) == pytest.approx(model["mean"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RECORDED["runs"] if name not in CANNOT_GO_ON])
def test_a_run_is_extended_from_its_last_checkpoint(name):
    before = result_in(name)
    code, out, err = call(
        "resume", name, "train.steps=180", "train.log_frequency=9", "--trust-code"
    )
    assert (code, "Going back" in err) == (0, False), err
    assert f"Continuing from step {before['totalTransitions']}" in out
    after = result_in(name)
    assert after["totalTransitions"] >= 180
    assert after["episodeRewards"][: before["episodesCompleted"]] == before["episodeRewards"]


@pytest.mark.slow
def test_a_race_over_tasks_goes_on():
    before = [trial["params"] for trial in report()["trials"]]
    assert call("sweep", "study.yaml", "trials=3").code == 0
    *earlier, added = report()["trials"]
    assert ([trial["params"] for trial in earlier], added["state"]) == (before, "complete")
