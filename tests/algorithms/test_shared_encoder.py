from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import rlpipe
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo.agent import OnPolicyAgent
from rlpipe.algorithms.ppo.one_pass import OnePassAgent
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.networks import encoders
from support.algorithms import learner
from support.choosy import choosy
from support.commands import call, refusal
from support.films import film, stacked
from support.training import EVERY_AGENT, env, last_checkpoint, outcome, signal_at, tiny, train

PPO = (*EVERY_AGENT["ppo"], "agent.convolutions=[[4,3,2]]")
SHARED = (*PPO, "agent.shared_encoder=true")
OWN = ("agent.convolutions=null", f"agent.network={{_target_:{__name__}.dense}}")
CASES = {
    "mask": (*film(), "env.action_mask=true", "env.num_envs=3"),
    "box": (*env("Sides", continuous="true"), "env.normalize_observations=true"),
    "dict": choosy("Cameras"),
    "own": (*film(), *OWN),
    "idle ticks": ("env.id=support.vectors:Ladder-v0", "env.vector=true", "env.num_envs=3", *OWN),
    "memory": (*film(), "env.action_mask=true", "agent.memory=4"),
}


def dense(shape):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), 3))


def shapes(result, network):
    weights = last_checkpoint(result)["agent"]["learner"][network]["weights"]
    return {name: array.shape for name, array in weights.items() if name.endswith(".weight")}


def test_the_value_keeps_only_the_layers_after_the_first_dense_one():
    result = train(*SHARED, *film(), "agent.hidden=[8,5]")
    assert shapes(result, "value") == {"0.weight": (5, 8), "1.weight": (1, 5)}
    assert shapes(result, "actor")["0.weight"] == (8, 4 * 9 * 9)


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_values_error_moves_the_policys_encoder_only_if_it_is_shared(is_shared):
    cnn = {"shape": [1, 4, 4], "scale": 1 / 255, "convolutions": [[4, 3, 1]]}
    plan = Blueprint(16, 2, (8,), 6, 0.01, np.inf, "norm", 1, encoder=cnn, choices=(2,))
    own = learner("torch", "ppo", plan, shared_encoder=is_shared)
    seen = np.random.default_rng(0).integers(256, size=(6, 16), dtype=np.uint8)
    zeros, before = np.zeros(6, np.float32), own.weights()["actor"]
    own.update(Minibatch(seen, zeros[:, None], zeros, zeros, zeros + 5))  # no advantage
    moved = {k for k, now in own.weights()["actor"].items() if (now != before[k]).any()}
    assert moved == (before.keys() - {"1.weight", "1.bias"} if is_shared else set())


@pytest.mark.parametrize("case", ["mask", "box", "dict", "idle ticks"])
def test_what_is_noted_while_acting_is_what_a_pass_over_the_rollout_gives(monkeypatch, case):
    noted, rounds = OnePassAgent._log_probs_and_values, []

    def compared(agent, *rows):
        rounds.append(noted(agent, *rows))
        again = OnPolicyAgent._log_probs_and_values(agent, *rows)
        assert rounds[-1] == pytest.approx(again, abs=1e-5)
        return rounds[-1]

    monkeypatch.setattr(OnePassAgent, "_log_probs_and_values", compared)
    train(*SHARED, *CASES[case], "agent.step_size=0.01")
    assert len(rounds) >= 4


@pytest.mark.slow
def test_the_kl_limit_takes_the_value_back_with_the_encoder_that_it_reads():
    options = (*SHARED, *film(), "agent.step_size=0.05", "train.steps=22")
    first, free, held = (
        last_checkpoint(train(*options, change))["agent"]["learner"]
        for change in ("train.steps=12", "agent.target_kl=null", "agent.target_kl=1e-6")
    )
    for name in ("actor", "value"):
        start = first[name]["weights"]["0.weight"]
        far, near = (np.abs(own[name]["weights"]["0.weight"] - start).max() for own in (free, held))
        assert 0 < near < far / 5


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_it_resumes_exactly_within_a_rollout(case):
    options = (*SHARED, *CASES[case])
    train(*options, "run.dir=run", callbacks=[signal_at(30)])
    assert outcome(train(*options, "run.dir=run")) == outcome(train(*options))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["first", "last"])
def test_it_learns_and_its_export_takes_a_batch_of_any_size(monkeypatch, form):
    monkeypatch.setattr(encoders, "_VALUES_AT_ONCE", 10_000)
    sizes = ("agent.rollout_steps=128", "train.batch_size=32", "agent.epochs=4", "train.steps=1500")
    options = ("agent.hidden=[32]", "agent.discount=0", "agent.step_size=0.002", "eval.every=0")
    result = train(*SHARED, *film(form=form), *sizes, *options)
    assert call("export", result.run_dir, "--format", "onnx", "--out", "policy.onnx").code == 0
    game, seen, right = stacked(form=form), [], []
    for seed in range(41):
        game.reset(seed=seed)
        seen.append(game.step(0)[0]), right.append(game.unwrapped._right)
    session = onnxruntime.InferenceSession("policy.onnx")
    assert session.run(None, {"observation": np.float32(seen)})[0].tolist() == right
    assert list(map(rlpipe.load_policy(result.run_dir).act, seen)) == right


@pytest.mark.parametrize(("theirs", "ours"), [(SHARED, SHARED), (PPO, SHARED), (SHARED, PPO)])
def test_a_warm_start_takes_the_value_too_unless_it_was_shared_otherwise(caplog, theirs, ours):
    first = train(*theirs, *film(), "eval.every=0", "train.steps=22")
    second = train(*ours, *film(), f"weights.init={first.run_dir}", "train.steps=5")
    assert second.policy_sha256 == first.policy_sha256
    assert (second.weights_sha256 == first.weights_sha256) == (theirs == ours)
    assert ("another agent.shared_encoder" in caplog.text) == (theirs != ours)


@pytest.mark.parametrize(
    "options",
    [
        EVERY_AGENT["ppo"],
        (*EVERY_AGENT["ppo"], *film(), "agent.network=mlp"),
        (*EVERY_AGENT["ppo"], *choosy("Cameras"), "backend=fused"),
        film(),
    ],
    ids=["vectors", "mlp", "fused", "dqn"],
)
def test_it_is_refused_where_there_is_nothing_to_share(options):
    message = refusal("train", *tiny(*options, "agent.shared_encoder=true", "run.dir=run"))
    assert "agent.shared_encoder" in message
    assert not Path("run").exists()


@pytest.mark.parametrize("shape", [(4, 9, 8), (9, 8, 3), (2, 9, 8, 3)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_convolving_in_parts_gives_the_plain_outputs_and_gradients(monkeypatch, shape, dtype):
    monkeypatch.setattr(encoders, "_VALUES_AT_ONCE", 700 // torch.get_num_threads())
    torch.manual_seed(0)
    cnn = encoders.Convolutions(shape, 1 / 255, [[5, 3, 2], [4, 2, 1]])
    images = torch.randint(256, (7, *shape)).to(dtype)
    channels_first = images if shape[-1] != 3 else images.movedim(-1, -3).reshape(7, -1, 9, 8)
    plain = cnn[1](cnn[0](channels_first / 255).relu()).relu()
    untouched = images.clone()
    ours, theirs = (
        (out, *torch.autograd.grad(out.square().sum(), [*cnn.parameters()]))
        for out in (cnn(untouched), plain)
    )
    assert all(torch.allclose(*pair, atol=1e-5) for pair in zip(ours, theirs, strict=True))
    assert torch.equal(untouched, images)
