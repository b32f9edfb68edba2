"""Tuple, Dict and MultiBinary actions, and pictures inside a Dict."""

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import rlpipe
from rlpipe.envs.actions import actions_for
from rlpipe.policies.flat_actions import shape_and_dtype
from support.algorithms import stored_policy
from support.choosy import ACTIONS, Cameras, choosy, parts
from support.commands import call, refusal
from support.training import EVERY_AGENT, outcome, signal_at, tiny, train

PPO = EVERY_AGENT["ppo"]


def test_an_agents_row_has_the_choices_and_then_the_boxes():
    (action,) = actions_for(ACTIONS["nested"]).decode(np.float32([[2, 1, 0, 0, 2, -1, 0.5, 7]]))
    values = [np.ravel(value).tolist() for _, value in parts(ACTIONS["nested"], action)]
    assert values == [[0, 3.75], [3], [1, 0], [9], [0, 2]]


@pytest.mark.parametrize("actions", ["binary", "one_bit", "boxes", "nested"])
@pytest.mark.parametrize("way", ["backend=fused", "agent.memory=4"])
@pytest.mark.slow
def test_the_environment_the_policy_and_its_model_have_the_spaces_own_form(actions, way):
    task, space = choosy("Strict", place="null", actions=actions), ACTIONS[actions]
    options = *PPO, *task, way, "env.num_envs=3", "agent.step_size=0.03"
    train(*options, "run.dir=run", callbacks=[signal_at(33)])
    assert outcome(train(*options, "run.dir=run")) == outcome(train(*options))
    assert call("export", "run", "--out", "model.onnx").code == 0
    policy, model = rlpipe.load_policy("run"), rlpipe.load_policy("model.onnx")
    for seen in np.random.default_rng(0).normal(size=(9, 2)):
        pairs = zip(parts(space, policy.act(seen)), parts(space, model.act(seen)), strict=True)
        for (part, ours), (_, exported) in pairs:
            assert ours.dtype == exported.dtype == part.dtype
            assert ours.shape == exported.shape == part.shape
            assert exported == pytest.approx(ours, abs=1e-4)
    assert rlpipe.evaluate("model.onnx", [*task, "gate.episodes=3"]).episodes == 3


def test_a_model_gives_the_parts_in_one_row_and_says_how():
    train(*PPO, *choosy("Strict", place="null", actions="nested"), "run.dir=run")
    said = call("export", "run", "--out", "model.onnx").out
    assert "action float32 [batch, 8]" in said
    assert "speed: 0-1, gear: 2, cabin.0: 3-4, cabin.1: 5, doors: 6-7" in said
    seen = np.float32([[0.5, 1]])
    (row,) = onnxruntime.InferenceSession("model.onnx").run(None, {"observation": seen})[0]
    action = parts(ACTIONS["nested"], rlpipe.load_policy("run").act(seen[0]))
    assert row == pytest.approx(np.hstack([np.ravel(value) for _, value in action]), abs=1e-4)


@pytest.mark.parametrize(("start", "dtype"), [(2**24 - 3, np.float32), (2**24, np.float64)])
def test_a_models_row_holds_large_integers_exactly(start, dtype):
    space = spaces.Tuple([spaces.Discrete(3, start=start), spaces.Box(0, 1)])
    assert shape_and_dtype(space) == ((2,), dtype)


def test_another_agent_is_refused_for_ppo():
    assert "Use agent=ppo or agent=auto." in refusal(
        "train", *tiny(*choosy("Strict", actions="nested"))
    )


def test_each_picture_gets_a_cnn_and_joins_the_rest():
    options = "train.steps=500", "agent.step_size=3e-3", "agent.hidden=[32]", "train.batch_size=32"
    result = train(*choosy("Cameras"), *options, "eval.every=0", "gate.episodes=40", "run.dir=run")
    assert (result.gate.mean, result.backend) == (1, "torch")
    policy = stored_policy(result.run_dir / "policy.npz")
    assert policy.weights["0.weight"].shape[1] == 16 * 3 * 4 + 16 * 2 * 2 + 2 + 2
    assert policy.moments.deviation.tolist() == [255] * 90 + [1] * 2 + [255] * 16 + [200] * 2
    assert call("export", "run", "--out", "model.onnx").code == 0
    assert rlpipe.evaluate("model.onnx", list(choosy("Cameras"))).mean == 1
    assert rlpipe.load_policy("run").act(Cameras().reset(seed=0)[0]) in (0, 1)


@pytest.mark.parametrize("way", ["backend=fused", "agent.network=mlp", "agent.cnn_for_parts=false"])
def test_pictures_can_stay_plain_numbers(way):
    result = train(*choosy("Cameras"), way)
    assert stored_policy(result.run_dir / "policy.npz").network["encoder"] is None


def test_stored_weights_without_a_cnn_go_on_without_one():
    options = *choosy("Cameras"), "weights.persist=old"
    train(*options, "agent.cnn_for_parts=false")
    train(*options, "run.dir=run", callbacks=[signal_at(33)])
    result = train(*options, "run.dir=run")
    assert (result.weights_loaded, result.backend, result.exact) == (True, "fused", True)


@pytest.mark.slow
@pytest.mark.parametrize("agent", [("agent=rainbow",), (*PPO, "agent.memory=4")])
def test_it_resumes_exactly_with_pictures(agent):
    options = *agent, *choosy("Cameras")
    train(*options, "run.dir=run", callbacks=[signal_at(33)])
    assert outcome(train(*options, "run.dir=run")) == outcome(train(*options))
