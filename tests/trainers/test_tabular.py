"""A trainer from outside rlpipe, with masks and memory, gets all that the pipeline offers."""

import json
import subprocess
import sys

import gymnasium as gym
import pytest

import rlpipe
from support import tabular
from support.commands import call, mishap, refusal, result_in
from support.tracking import assert_mirrored, history, new_store, runs
from support.training import outcome, tiny

TAXI = ("env.id=Taxi-v4", "train.steps=30000", "eval.every=10000", "checkpoint.every=7000")
GATED = (*TAXI, "gate.episodes=400", "gate.min_return=5", "tracking.step_interval=1000")


@pytest.mark.slow
def test_it_solves_taxi_and_its_policy_loads_if_trusted():
    result = tabular.train(tiny(*GATED, "run.dir=run"))
    assert (result.gate.verdict, result.backend) == ("passed", "numpy")
    assert result.states_visited == 400
    assert tabular.KIND in refusal("eval", "run")
    code, out, _ = call("eval", "run", "--trust-code")
    assert (code, json.loads(out)["mean"]) == (0, result.gate.mean)
    assert "cannot be exported" in refusal("export", "run", "--out", "p.onnx", "--trust-code")

    policy, (state, info) = (
        rlpipe.load_policy("run", trust_code=True),
        gym.make("Taxi-v4").reset(seed=1),
    )
    first, second = (policy.act(state, mask=info["action_mask"]) for _ in range(2))
    policy.reset()
    assert first == policy.act(state, mask=info["action_mask"]) != second
    with pytest.raises(ValueError, match="needs one"):
        policy.act(state)


@pytest.mark.slow
def test_it_is_gated_against_a_baseline():
    short = ("env.id=Taxi-v4", "env.step_limit=30", "gate.episodes=20")
    tabular.train(tiny(*short, "run.dir=untrained"))
    result = tabular.train(tiny(*TAXI, *short, "gate.baseline=untrained"))
    assert (result.gate.verdict, result.gate.baseline.difference > 20) == ("passed", True)


def test_a_trainer_that_returns_early_is_a_crash():
    class Lazy(tabular.TableTrainer):
        def train(self, run):
            pass

    with pytest.raises(RuntimeError, match="before it was told to"):
        tabular.train(tiny(*TAXI), make_trainer=Lazy)


@pytest.mark.slow
def test_it_is_tracked_killed_and_resumed():
    store, killed = new_store(), mishap("SIGKILL", 17_000)
    overrides = tiny(*GATED, "tracking.enabled=true", "run.dir=run", *killed)
    command = [sys.executable, "-m", "support.tabular", *overrides]
    assert [subprocess.run(command, check=False).returncode for _ in range(2)] == [-9, 0]
    whole = tabular.train(tiny(*GATED))
    assert result_in("run") | {"summary": 0} == outcome(whole)[0] | {
        "summary": 0,
        "runId": result_in("run")["runId"],
    }
    assert_mirrored(store)
    (run,) = runs(store)
    assert run.data.tags["rlpipe.agent"] == "tabular"
    assert history(store, run.info.run_id, "step/visited")[-1][1] == 400
    assert len(history(store, run.info.run_id, "step/q")) >= 30
