import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import rlpipe
from support.algorithms import stored_policy
from support.commands import call, refusal
from support.envs import ACTIONS, OBSERVATIONS, Sides
from support.training import EVERY_AGENT, env, train

WITHOUT_RLPIPE = """
import sys
sys.modules.update(dict.fromkeys(["rlpipe", "torch", "gymnasium", "onnx"]))
import numpy, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
numpy.save("actions", session.run(None, {"observation": numpy.load("seen.npy")})[0])
"""


def exported_actions(result, batch, *flags):
    assert (
        call("export", result.run_dir, "--format", "onnx", "--out", "policy.onnx", *flags).code == 0
    )
    session = onnxruntime.InferenceSession("policy.onnx")
    assert (
        session.get_modelmeta().custom_metadata_map["rlpipe.policy_sha256"] == result.policy_sha256
    )
    return session.run(["action"], {"observation": np.float32(batch)})[0]


def assert_same_actions(result, seen, batch=None, *flags):
    policy = rlpipe.load_policy(result.run_dir, trust_code=True)
    expected = np.array([policy.act(observation) for observation in seen])
    actual = exported_actions(result, seen if batch is None else batch, *flags)
    assert actual.shape == expected.shape
    assert actual == pytest.approx(expected, abs=1e-4)
    return actual


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_every_agent_exports_with_its_normaliser(agent):
    far = ("env.normalize_observations=true", "+env.kwargs.offset=1000", "agent.step_size=0.02")
    seen = np.float32(np.random.default_rng(0).normal([1000, 0], 3, (50, 2)))
    actions = assert_same_actions(train(*EVERY_AGENT[agent], *far, "agent.hidden=[16]"), seen)
    assert len(np.unique(actions)) > 1


def test_layer_norm_is_exported(backend):
    own = ("agent.layer_norm=true", "agent.step_size=0.02", f"backend={backend}")
    seen = np.float32(np.random.default_rng(0).normal(size=(20, 2)))
    assert len(np.unique(assert_same_actions(train(*EVERY_AGENT["tqc"], *own), seen))) > 1


@pytest.mark.parametrize("activation", ["tanh", "elu"])
def test_an_activation_is_the_same_on_both_backends_and_in_onnx(activation):
    result = train(*EVERY_AGENT["td3"], f"agent.activation={activation}", "backend=fused")
    seen, weights = (
        np.float32([[-9, 4], [0.3, 0.1], [2, -2]]),
        stored_policy(result.run_dir / "policy.npz").weights,
    )
    x = seen @ weights["0.weight"].T + weights["0.bias"]
    hidden = np.tanh(x) if activation == "tanh" else np.where(x > 0, x, np.expm1(x))
    expected = np.tanh(hidden @ weights["1.weight"].T + weights["1.bias"])
    assert assert_same_actions(result, seen) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("observations", "actions"), list(zip(OBSERVATIONS, [*ACTIONS, *ACTIONS], strict=False))
)
def test_every_kind_of_space_exports(observations, actions):
    result = train(*EVERY_AGENT["ppo"], *env("Spaces", observations=observations, actions=actions))
    space = OBSERVATIONS[observations]
    space.seed(0)
    seen = [space.sample() for _ in range(7)]
    batch = seen if isinstance(space, spaces.Box) else [spaces.flatten(space, x) for x in seen]
    assert all(
        np.asarray(a, ACTIONS[actions].dtype) in ACTIONS[actions]
        for a in assert_same_actions(result, seen, batch)
    )


def test_a_cnn_exports_and_runs_without_rlpipe():
    result = train(*env("Sides", continuous="true"), "agent=td3")
    seen = np.array([Sides().reset(seed=seed)[0] for seed in range(9)])
    expected = assert_same_actions(result, seen)
    np.save("seen", np.float32(seen))
    subprocess.run([sys.executable, "-c", WITHOUT_RLPIPE], check=True)
    assert np.array_equal(np.load("actions.npy"), expected)


@pytest.mark.parametrize("learner", ["Contrary", "Unteachable"])
def test_a_users_actor_exports_if_trusted(learner):
    result = train(f"+agent._target_=support.plugins.{learner}")
    assert "--trust-code" in refusal("export", result.run_dir, "--out", "policy.onnx")
    assert_same_actions(result, np.random.default_rng(0).normal(size=(9, 2)), None, "--trust-code")


def test_bad_input_is_refused():
    train("run.dir=run")
    assert "neither a run folder" in refusal("export", "nowhere", "--out", "policy.onnx")
    assert "no .onnx file" in refusal("export", "run", "--out", "run/policy.npz")
    assert "cannot write" in refusal("export", "run", "--out", "run/policy.npz/policy.onnx")
    assert call("export", "run", "--out", "p", "--format", "tflite").code == 2
    assert not Path("p").exists()
