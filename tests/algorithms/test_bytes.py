"""`agent.scale_bytes`: uint8 observations that go straight into dense layers."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml
from gymnasium import spaces

import rlpipe
from rlpipe.envs.normalize import ByteScale
from support.algorithms import stored_policy
from support.commands import call, result_in
from support.learning_tasks import Camera, chosen
from support.training import EVERY_AGENT, env, signal_at, train

CAMERA, RAW = (*chosen("Camera"), "agent.network=mlp"), "agent.scale_bytes=false"


def test_each_part_is_divided_by_its_own_peak_and_codes_are_left():
    scale = ByteScale(6, [(0, 2), (2, 3), (3, 5)])
    scale.update(np.float32([[50, 100, 200, 1, 10, 999]]))
    scale.update(rows := np.float32([[25, 50, 20, 2, 8, -999]]))
    assert scale.standardize(rows)[0] == pytest.approx([0.25, 0.5, 0.1, 2, 8, -999])


def test_a_large_part_sums_to_no_more_than_a_small_one():
    scale, white = ByteScale(5000, [(0, 5000)]), np.full((1, 5000), 255, np.float32)
    scale.update(white)
    assert scale.standardize(white).sum() == pytest.approx(128, rel=1e-4)


@pytest.mark.parametrize(("agent", "steps"), [("dqn", 5000), ("ppo", 16384)])
@pytest.mark.parametrize("network", ["auto", "mlp"])
@pytest.mark.slow
def test_a_dim_picture_in_a_dict_does_not_drown_the_other_parts(agent, steps, network):
    options = f"agent={agent}", f"agent.network={network}", f"train.steps={steps}", "eval.every=0"
    assert rlpipe.train([*chosen("Camera"), *options, "tracking.enabled=false"]).gate.mean > 7


def test_the_stored_and_the_exported_policy_scale_as_training_did():
    result = rlpipe.train([*CAMERA, "train.steps=3000", "eval.every=0", "tracking.enabled=false"])
    camera = Camera()
    camera.reset(seed=0)
    seen, right = zip(*[camera.pose() for _ in range(50)], strict=True)
    for observation in seen:
        observation["sensors"][0] *= 30  # other parts are not clipped
    actions = list(map(rlpipe.load_policy(result.run_dir).act, seen))
    assert call("export", result.run_dir, "--out", "policy.onnx").code == 0
    flat = np.float32([spaces.flatten(Camera.observation_space, each) for each in seen])
    (exported,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": flat})
    assert exported.tolist() == actions == list(right)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "ppo", "async_sarsa"])
def test_it_resumes_exactly_and_leaves_small_codes_as_they_were(agent):
    options = (*EVERY_AGENT[agent], *CAMERA)
    train(*options, "run.dir=run", callbacks=[signal_at(27)])
    whole = train(*options).weights_sha256
    assert (
        train(*options, "run.dir=run").weights_sha256
        == whole
        != train(*options, RAW).weights_sha256
    )
    codes = (*EVERY_AGENT[agent], *chosen("Tiles"), "agent.network=mlp")
    assert train(*codes).weights_sha256 == train(*codes, RAW).weights_sha256


@pytest.mark.parametrize(
    ("overrides", "is_scaled"),
    [
        ((*env("Sides"), "agent.network=mlp"), True),
        (env("Sides"), False),
        (env("Walk"), False),
        ((*CAMERA, "+agent._target_=support.plugins.Contrary"), False),
        ((*CAMERA, "+agent._target_=support.plugins.Contrary", "agent.scale_bytes=true"), True),
    ],
)
def test_where_it_applies(overrides, is_scaled):
    assert bool(stored_policy(train(*overrides).run_dir / "policy.npz").moments) == is_scaled


def test_a_run_from_before_the_key_goes_on_with_raw_bytes():
    train(*CAMERA, RAW, "run.dir=run", callbacks=[signal_at(27)])
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    del config["agent"]["scale_bytes"]
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    assert call("resume", "run", "--trust-code").code == 0
    assert result_in("run")["weightsSha256"] == train(*CAMERA, RAW).weights_sha256


@pytest.mark.slow
def test_stored_weights_keep_the_inputs_that_they_were_trained_on():
    for name in ("first", "second"):
        train(*CAMERA, RAW, f"weights.persist={name}")
    for _ in range(2):
        raw = train(*CAMERA, RAW, "weights.persist=first")
        assert train(*CAMERA, "weights.persist=second").weights_sha256 == raw.weights_sha256
    train(*CAMERA, "weights.persist=scaled")
    with pytest.raises(rlpipe.ConfigError, match=r"agent\.scale_bytes"):
        train(*CAMERA, RAW, "weights.persist=scaled")
