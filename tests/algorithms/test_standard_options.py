"""Layer norm, initialisation, the critics' own keys, and the entropy's."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.protocols import Batch
from rlpipe.networks.mlp import MLP
from rlpipe.networks.spec import NetworkSpec
from support import algorithms
from support.commands import refusal
from support.training import EVERY_AGENT, env, last_checkpoint, train

SMALL = Blueprint(3, 2, (5,), 8, 1e-3, math.inf, "norm", 1.0)


def update(learner):
    seen, action = np.random.default_rng(1).random((2, 8, 3), np.float32)
    ones = np.ones(8, np.float32)
    return learner.update(Batch(seen, action[:, :2].copy(), ones, seen, ones))


def test_layer_norm_comes_between_a_hidden_layer_and_its_activation():
    spec = NetworkSpec(1, (2,), 1, layer_norm=True)
    weights = {"0.weight": [[1], [5]], "0.bias": [0, 0], "0.gain": [2, 3], "0.shift": [1, 4]}
    weights |= {"1.weight": [[100, 1]], "1.bias": [0]}
    network = MLP(spec, {name: np.float32(own) for name, own in weights.items()}, "cpu")
    # The sums 2 and 10 become -1 and 1, then -1 and 7, and ReLU leaves the 7.
    assert network(torch.tensor([[2.0]])).item() == pytest.approx(7)


def test_orthogonal_layers_have_their_gains_and_no_bias():
    encoder = {"shape": [4, 4, 3], "scale": 1.0, "convolutions": [[2, 3, 1]]}
    spec = NetworkSpec(48, (20,), 3, encoder=encoder, init="orthogonal")
    weights = spec.initial_weights(np.random.default_rng(0))
    filters, wide, last = (weights[f"{name}.weight"] for name in ("encoder.body.0", "0", "1"))
    filters = filters.reshape(2, -1)
    assert filters @ filters.T == pytest.approx(2 * np.eye(2), abs=1e-5)
    assert wide.T @ wide == pytest.approx(2 * np.eye(8), abs=1e-5)
    assert last @ last.T == pytest.approx(np.eye(3), abs=1e-5)
    assert not any(own.any() for name, own in weights.items() if name.endswith("bias"))


@pytest.mark.parametrize("agent", ["sac", "ddpg"])
def test_critics_have_their_own_widths_and_step_size(agent, backend):
    blueprint = replace(SMALL, critic_hidden=(7, 6), critic_step_size=0.05)
    learner = algorithms.learner(backend, agent, blueprint)
    learner.scale_step_sizes(0.5, 0.5)
    before = learner.weights()
    update(learner)
    after = learner.weights()
    assert [len(after[name]["0.bias"]) for name in ("actor", "critic1")] == [5, 7]
    # Adam's first step is as long as its step size.
    steps = [abs(after[n]["0.bias"] - before[n]["0.bias"]).max() for n in ("actor", "critic1")]
    assert steps == pytest.approx([0.0005, 0.025], rel=0.01)


@pytest.mark.parametrize(
    ("keys", "temperature"),
    [
        ({"entropy_temperature": 0.3}, 0.3),
        ({"initial_temperature": 0.5, "target_entropy": 9}, 0.5 * math.exp(1e-3)),
        ({"initial_temperature": 0.5, "target_entropy": -9}, 0.5 * math.exp(-1e-3)),
    ],
)
def test_the_temperature_is_fixed_or_steers_toward_its_target(backend, keys, temperature):
    update(learner := algorithms.learner(backend, "sac", SMALL, **keys))
    assert learner.gauges()["temperature"] == pytest.approx(temperature, rel=1e-5)


def test_ppo_begins_at_its_first_deviation(backend):
    actor = algorithms.learner(backend, "ppo", SMALL, initial_log_std=-2).actor
    drawn = actor.act_batch(np.zeros((2000, 3), np.float32), np.random.default_rng(0))
    assert drawn.std(axis=0) == pytest.approx([math.exp(-2)] * 2, rel=0.05)


def test_a_first_deviation_without_a_box_is_warned_of(caplog):
    train(*EVERY_AGENT["ppo"], "agent.initial_log_std=-1")
    assert "agent.initial_log_std: no effect" in caplog.text


def test_a_value_that_shares_its_first_layer_has_its_own_after_that():
    shared = (*EVERY_AGENT["ppo"], *env("Sides"), "agent.shared_encoder=true")
    value = last_checkpoint(train(*shared, "agent.critic_hidden=[8,5]"))["agent"]["learner"][
        "value"
    ]
    assert value["weights"]["0.weight"].shape == (5, 8)
    assert "must begin with 64" in refusal(
        "train", *shared[:1], *shared[3:], "agent.critic_hidden=[5]"
    )


@pytest.mark.parametrize("value", ["hot", "-1", "true"])
def test_a_temperature_is_auto_or_a_number(value):
    message = refusal("train", "agent=sac", f"agent.entropy_temperature={value}")
    assert "must be auto, or a number of 0 or more" in message
