"""Environments as people write them: each trains rightly, or gets one clear message."""

import random
import signal
from pathlib import Path

import numpy as np
import pytest

import rlpipe
from support.awkward import awkward, wrappers
from support.commands import call, refusal, result_in
from support.training import outcome, signal_at, tiny, train

SAC = "agent=sac"


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (awkward("NoOptions"), ["NoOptions.reset (", "awkward.py, line ", "options=None"]),
        (awkward("BareReset"), ["BareReset.reset (", "must return `observation, info`"]),
        (awkward("OldStep"), ["OldStep.step (", "returns 4 values"]),
        ((*awkward("Guess"), wrappers("OldWrapper")), ["OldWrapper.step (", "returns 4 values"]),
        (awkward("NoSpaces"), ["must set self.observation_space"]),
        (awkward("NoEnv"), ["is no Gymnasium environment"]),
        (awkward("Gues"), ["Did you mean Guess?"]),
        (awkward("Pixels"), ["env.kwargs", "brightness"]),
        (awkward("TwoRewards"), ["is not one number"]),
        (awkward("Pixels", brightness=0.9), ["float64 values", "uint8", "dtype=np.float32"]),
        (awkward("Pixels", brightness=-100), ["float64 values", "uint8"]),
        ((SAC, *awkward("Throttle", bound=3e38)), ["as good as unbounded"]),
        ((SAC, *awkward("Throttle", bound=2**31 - 1, dtype="int32")), ["as good as unbounded"]),
        (awkward("Talks"), ["`order` is a Text", "FilterObservation,filter_keys:[number]"]),
        (awkward("Licensed"), ["FileExistsError", "env.single_instance=true"]),
        ((*awkward("FarAway"), wrappers("normalized")), ["env.normalize_observations=true"]),
        (
            (*awkward("FarAway"), wrappers("NormalizeObservation", "Flipped")),
            ["env.normalize_observations=true"],
        ),
        (
            (*awkward("Throttle"), SAC, wrappers("DiscretizeAction,bins:3")),
            ["the wrapper DiscretizeAction"],
        ),
    ],
)
def test_check_and_train_refuse_alike_and_create_nothing(overrides, words):
    message = refusal("train", *tiny(*overrides))
    assert [word for word in words if word not in message] == []
    assert len(message) < 450
    assert refusal("check", *tiny(*overrides)) == message


@pytest.mark.parametrize(
    "overrides",
    [
        awkward("Guess"),
        awkward("Strays", how="slightly"),
        awkward("Pixels", brightness=200.5),
        (SAC, *awkward("Throttle")),
        (SAC, *awkward("Throttle"), wrappers("ClipAction")),
        (*awkward("Talks"), wrappers("FilterObservation,filter_keys:[number]")),
        (*awkward("Licensed"), "eval.every=0", "gate.episodes=0"),
        (*awkward("Licensed"), "+eval.env.kwargs.seat=1"),
        (*awkward("Shared"), "env.subprocess=true"),
    ],
)
def test_these_train(overrides):
    result = train(*overrides)
    assert (result.exit_code, result.episode_steps) == (0, [6] * 10)


def test_clip_action_changes_nothing():
    throttle = (SAC, *awkward("Throttle"))
    assert outcome(train(*throttle, wrappers("ClipAction"))) == outcome(train(*throttle))


@pytest.mark.parametrize(
    ("overrides", "value", "space"),
    [
        (awkward("Strays", how="above"), "3", "Discrete(3)"),
        ((*awkward("Strays", how="below"), "env.subprocess=true"), "-1", "Discrete(3)"),
        (awkward("Strays", how="spills"), "[2 0]", "MultiDiscrete([2 2])"),
        (awkward("Strays", how="nested"), "{'a': 0}", "Discrete(2, start=1)"),
        (awkward("Strays", how="longer"), "[0. 0. 7.]", "(2,), float32)"),
        (awkward("Pixels", brightness=0.9, dark_steps=5), "0.9", "uint8"),
    ],
)
def test_a_fault_in_mid_run_is_one_line_and_leaves_the_checkpoint(overrides, value, space):
    code, _, err = call("train", *tiny(*overrides, "run.dir=run", "checkpoint.every=2"))
    line = err.splitlines()[-1]
    assert (code, result_in("run")["status"], "Traceback" in err) == (1, "failed", False)
    assert all(part in line for part in (value, space, "at step 5 of training"))
    assert Path("run/checkpoints/step-000000004.npz").exists()


@pytest.mark.parametrize(
    "overrides",
    [
        awkward("Exits", after=30),
        awkward("Exits", after=0),
        (*awkward("Exits", after=70), "eval.every=0", "gate.episodes=20"),  # in the gate
        awkward("Exits", where="close"),
        (*awkward("Exits", after=30), "env.subprocess=true"),
        *(
            (f"+callbacks.c={{_target_:support.awkward.ExitingCallback,hook:{hook}}}",)
            for hook in ("on_training_start", "on_episode", "on_training_end")
        ),
    ],
)
def test_sys_exit_is_a_failure(overrides):
    code, _, err = call("train", *tiny(*overrides, "run.dir=run", "gate.min_return=-99"))
    assert (code, result_in("run")["status"]) == (1, "failed")
    assert "sys.exit(0)" in err


@pytest.mark.slow
def test_sys_exit_is_a_failure_elsewhere_too():
    assert call("train", *tiny(*awkward("Exits", where="init")))[0] == 1
    with pytest.raises(RuntimeError, match=r"sys\.exit"):
        train(*awkward("Exits", after=30))
    jobs = tiny(*awkward("Exits", after="30,999"), "run.dir=jobs")
    assert call("train", "-m", *jobs).code == 1
    assert result_in("jobs/env.kwargs.after=999")["status"] == "finished"
    assert call("eval", "jobs/env.kwargs.after=999", "env.kwargs.after=9", "--trust-code").code == 1


@pytest.mark.parametrize(
    "overrides",
    [
        awkward("Global"),
        awkward("Global", seeds="true"),
        awkward("Global", first=5),  # too late for the probe to see
        (*awkward("Global"), "env.num_envs=2"),
    ],
)
@pytest.mark.slow
def test_global_generators_repeat_whatever_evaluation_and_resuming_do(overrides):
    np.random.seed(1)
    random.seed(1)
    straight = train(*overrides)
    assert np.random.random() == np.random.RandomState(1).random()
    assert random.random() == random.Random(1).random()
    assert train(*overrides, "eval.every=7").weights_sha256 == straight.weights_sha256
    train(*overrides, "run.dir=broken", callbacks=[signal_at(35)])
    assert outcome(train(*overrides, "run.dir=broken")) == outcome(straight)
    assert train(*overrides, "seed=1").weights_sha256 != straight.weights_sha256


@pytest.mark.parametrize(
    "overrides",
    [awkward("Shared"), awkward("Licensed"), (*awkward("Licensed"), "+gate.env.kwargs.colour=red")],
)
def test_taking_turns_at_one_instance_gives_what_several_would(overrides):
    several, single = train(*awkward("Guess")), (*overrides, "env.single_instance=true")
    train(*single, "run.dir=run", callbacks=[signal_at(27)])
    result = train(*single, "run.dir=run")
    assert (result.weights_sha256, result.gate.mean) == (several.weights_sha256, several.gate.mean)
    assert call("eval", "run", "--trust-code").code == 0
    assert not list(Path().glob("licence-*"))


def test_a_simulator_that_a_process_can_make_only_once(monkeypatch):
    once = (*awkward("Once"), "env.step_limit=6")
    monkeypatch.setattr("support.awkward.Once.made", False)
    assert "env.single_instance=true" in refusal("train", *tiny(*once))
    monkeypatch.setattr("support.awkward.Once.made", False)
    assert train(*once, "env.single_instance=true").gate.episodes == 4


def test_instances_that_share_a_simulator_take_turns_unasked(caplog):
    assert outcome(train(*awkward("Shared"))) == outcome(train(*awkward("Guess")))
    assert "env.single_instance=true" in caplog.text
    train(*awkward("Shared"), "env.num_envs=2")
    assert "Set env.subprocess=true" in caplog.text


@pytest.mark.slow
def test_an_environment_that_changes_folder_moves_none_of_our_files():
    here = Path.cwd()
    train(*awkward("Guess"), "run.dir=old")
    own = ("run.dir=run", "weights.persist=w", "gate.baseline=old", "tracking.enabled=true")
    assert train(*awkward("Moves"), *own).synced
    assert Path.cwd() == here
    assert list(Path("simulator").iterdir()) == []
    assert all(Path(name).exists() for name in ("run/policy.npz", "weights/w", "mlflow.db"))


@pytest.mark.parametrize("subprocess", ["false", "true"])
def test_a_forked_helper_ends_on_sigterm(subprocess):
    train(*awkward("Forks"), f"env.subprocess={subprocess}")
    assert set(Path("helpers").read_text().split()) == {str(-signal.SIGTERM)}


def test_normalize_observation_travels_with_the_policy(caplog):
    wrapped = (*awkward("FarAway"), wrappers("NormalizeObservation", "RecordEpisodeStatistics"))
    train(*wrapped, "run.dir=run", callbacks=[signal_at(27)])
    assert "replaced by env.normalize_observations" in caplog.text
    keyed = train(*awkward("FarAway"), "env.normalize_observations=true")
    assert outcome(train(*wrapped, "run.dir=run")) == outcome(keyed)
    assert "keeps the values" not in caplog.text
    assert rlpipe.load_policy("run").act(np.float32([500.5])) in (0, 1)
