"""Environments that share subprocesses."""

import json
from pathlib import Path

import psutil
import pytest

import rlpipe
from support.commands import call, refusal
from support.training import env, outcome, signal_at, tiny, train

pytestmark = pytest.mark.slow
SHARED = "env.id=support.awkward:Shared", "env.subprocess=true"


class CountsProcesses(rlpipe.Callback):
    def __init__(self):
        self._before = set(psutil.Process().children())

    def on_episode(self, event):
        self.count = len(set(psutil.Process().children()) - self._before)


@pytest.mark.parametrize("task", ["LunarLander-v3", "support.awkward:Global"])
def test_the_number_of_processes_changes_nothing_even_across_a_resume(task):
    options = f"env.id={task}", "env.num_envs=5", "env.step_limit=7", "train.steps=100"
    remote = *options, "env.subprocess=true", "run.dir=run"
    train(*remote, "env.processes=1", callbacks=[signal_at(31)])
    result = train(*remote, "env.processes=2", callbacks=[counter := CountsProcesses()])
    assert (outcome(result), counter.count) == (outcome(train(*options)), 2)


def test_instances_that_share_their_state_never_share_a_process():
    train(*SHARED, "env.num_envs=6", callbacks=[counter := CountsProcesses()])
    assert counter.count == 6
    assert "each needs a process" in refusal(
        "train", *tiny(*SHARED, "env.num_envs=6", "env.processes=2")
    )


def test_a_run_that_was_never_probed_keeps_a_process_for_each_environment():
    options = *SHARED, "env.num_envs=6", "train.steps=120", "run.dir=run"
    train(*options, callbacks=[signal_at(31)])
    manifest = json.loads(Path("run/run.json").read_text())
    del manifest["envTraits"]
    Path("run/run.json").write_text(json.dumps(manifest))
    result = train(*options, callbacks=[counter := CountsProcesses()])
    assert (result.exact, counter.count) == (True, 6)


@pytest.mark.parametrize(
    ("fault", "told"),
    [("crash", "crashed"), ("exit", "exited with code 7"), ("hang", "gave no answer")],
)
def test_the_environment_at_fault_is_named_and_no_process_is_left(fault, told):
    before = psutil.Process().children()
    shared = "env.num_envs=6", "env.subprocess=true", "env.processes=1", "env.worker_timeout=2"
    code, _, err = call("train", *tiny(*env("FourthIsFaulty", fault=fault), *shared))
    assert (code, f"Environment 4 {told}" in err) == (1, True), err
    assert psutil.Process().children() == before


def test_each_environment_has_the_whole_timeout():
    shared = "env.num_envs=3", "env.subprocess=true", "env.processes=1", "env.worker_timeout=2.5"
    naps = *env("Faulty", fault="nap", at=6), "eval.every=0", "gate.episodes=0"
    assert train(*naps, *shared).exit_code == 0
