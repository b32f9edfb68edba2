"""ONNX files, `random` and functions, wherever a POLICY is taken, and `trainer=fixed`."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

import rlpipe
from support import models
from support.commands import call, refusal
from support.errand import errand
from support.training import tiny, train

WALK = ["env.id=support.envs:Walk-v0", "gate.episodes=4"]
TAXI = ["env.id=Taxi-v4", "env.step_limit=30", "gate.episodes=4"]
RULE = "support.models:to_the_middle"


def fixed(target, *overrides):
    return ("trainer=fixed", f"trainer.target={target}", *overrides)


@pytest.mark.parametrize("form", [{}, {"names": ("x", "y"), "batch": 1}])
def test_an_onnx_file_is_gated_stored_and_exported_again(form):
    path, rule = models.linear(**form), rlpipe.evaluate(RULE, WALK)
    assert rlpipe.evaluate(path, WALK) == rule
    assert rlpipe.load_policy(path).act([-1, 0]) == 1
    result = train(*fixed(path, "run.dir=run", f"gate.baseline={RULE}"))
    assert (result.gate.mean, result.gate.baseline.difference) == (rule.mean, 0)
    Path(path).unlink()
    assert call("export", "run", "--format", "onnx", "--out", "again.onnx").code == 0
    batch = {"observation": np.float32([[-1, 0], [1, 0], [-2, 0]])}
    assert list(onnxruntime.InferenceSession("again.onnx").run(["action"], batch)[0]) == [1, 0, 1]


def test_an_onnx_model_gets_its_mask_and_keeps_its_state():
    assert rlpipe.evaluate(models.least_used(), TAXI).mean == -30  # a forbidden action costs 10
    policy = rlpipe.load_policy("taxi.onnx", env=gym.make("Taxi-v4"))
    assert [policy.act(3, mask=[0, 1, 1, 0, 0, 0]) for _ in range(3)] == [1, 2, 1]
    policy.reset()
    assert policy.act(3, mask=[0, 1, 1, 0, 0, 0]) == 1


def test_random_obeys_masks_and_follows_the_seed():
    assert rlpipe.evaluate("random", TAXI).mean == -30
    first, again, other = (rlpipe.evaluate("random", [*errand(), f"seed={n}"]) for n in (1, 1, 2))
    assert first == again
    assert other.mean != first.mean == pytest.approx(3.5, abs=0.5)
    assert {rlpipe.load_policy("random").act(0, mask=[0, 1, 1]) for _ in range(40)} == {1, 2}
    train(*fixed("random", "run.dir=run", "+env.kwargs.continuous=true"))
    policy = rlpipe.load_policy("run")
    assert -1 <= min(policy.act(None) for _ in range(40)) < 0


def test_a_heuristic_is_stored_with_its_arguments_and_needs_trust():
    result = train(*fixed(RULE, "+trainer.kwargs.aim=0.5", "run.dir=run"))
    assert (result.total_transitions, result.notes) == (0, [])
    assert list(rlpipe.load_metrics("run").key).count("eval/return") == 1
    assert "--trust-code" in refusal("eval", "run")
    assert json.loads(call("eval", "run", "--trust-code").out)["mean"] == result.gate.mean
    assert rlpipe.load_policy("run", trust_code=True).act([0.4, 0]) == 1
    assert rlpipe.load_policy("support.errand:thrifty").act(None, info={"cost": 1000}) == 1


def test_a_repeat_is_refused_once_the_file_has_changed():
    options = fixed(models.linear(), "run.dir=run")
    train(*options)
    models.linear(w=[[-1, 1], [0, 0]])
    assert "walk.onnx has changed" in refusal("train", *tiny(*options))


def test_a_run_as_the_target_must_have_its_own_wrappers():
    wrappers = "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:0.5}]"
    first = train(*fixed(models.linear(), wrappers, "run.dir=first"))
    assert wrappers in refusal("train", *tiny(*fixed("first")))
    assert train(*fixed("first", wrappers)).gate.mean == first.gate.mean


@pytest.mark.parametrize(
    ("target", "more", "message"),
    [
        (lambda: models.linear(best=False), (), "with an argmax"),
        (lambda: models.linear(w=np.ones((3, 2))), (), "observations of shape [3]"),
        (lambda: models.linear(w=[[0, 0, 9, -9], [0] * 4]), (), "not in Discrete(2)"),
        (lambda: models.linear(batch=8), (), "must be free or 1"),
        (lambda: Path("a.onnx").write_text("text") and "a.onnx", (), "cannot be read as"),
        (lambda: "absent.onnx", (), "no file absent.onnx"),
        (lambda: "support.errand:thrifty", (), "KeyError: 'cost'"),
        (lambda: RULE, ("+trainer.kwargs.aims=1",), "Did you mean aim?"),
        (lambda: "random", ("+trainer.kwargs.aim=1",), "only a function takes"),
        (lambda: "random", ("publish.model_name=m", "tracking.enabled=true"), "cannot be exported"),
    ],
)
def test_what_does_not_fit_is_refused_before_a_run_folder_exists(target, more, message):
    assert message in refusal("train", *tiny(*fixed(target(), *more)))


def test_a_baseline_that_does_not_fit_is_refused_before_training():
    baseline = f"gate.baseline={models.linear(w=[[0, 0, 9, -9], [0] * 4])}"
    assert "gate.baseline: walk.onnx gave" in refusal("train", *tiny(*fixed("random", baseline)))
