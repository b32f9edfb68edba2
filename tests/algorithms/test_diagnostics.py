"""What a run logs about its learning, against answers worked out on paper."""

import math

import numpy as np
import pytest

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.core.protocols import Batch
from rlpipe.store.journal import read_records, read_series
from support import algorithms
from support.training import EVERY_AGENT, env, outcome, signal_at, train

SHORT = ("eval.every=0", "gate.episodes=0", "train.steps=30", "tracking.step_interval=10")
COMMON = {"reward", "loss", "value_loss", "gradient_norm", "step_size"}
DQN = COMMON | {"q", "exploration"}
KEYS = {
    **dict.fromkeys(("dqn", "async_q", "async_sarsa", "async_n_step_q"), DQN),
    **dict.fromkeys(("td3", "ddpg"), DQN | {"policy_loss"}),
    "rainbow": COMMON | {"q"},
    **dict.fromkeys(("sac", "tqc"), COMMON | {"q", "policy_loss", "entropy", "temperature"}),
    "ppo": COMMON | {"policy_loss", "entropy", "clip_fraction", "kl", "explained_variance"},
}


def step_keys(result):
    records, _ = read_records(result.run_dir / "metrics.jsonl")
    keys = {key for record in records for key in record["metrics"]}
    return {key.removeprefix("step/") for key in keys if key.startswith("step/")}


def logged(result, name):
    return [value for _, value in read_series(result.run_dir / "metrics.jsonl", f"step/{name}")]


def zeroed(backend, agent, blueprint):
    """A learner whose weights are all 0, and so are its outputs."""
    learner = algorithms.learner(backend, agent, blueprint)
    state = learner.state_dict()
    for name, weights in learner.weights().items():
        state[name]["weights"] = {key: np.zeros_like(array) for key, array in weights.items()}
    learner.load_state_dict(state)
    return learner


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_each_agent_logs_exactly_its_keys(agent):
    assert step_keys(train(*EVERY_AGENT[agent], *SHORT)) == KEYS[agent]


def test_several_workers_log_the_same_keys():
    result = train(*EVERY_AGENT["async_q"], *SHORT, "agent.num_workers=2", "agent.step_size=0.02")
    assert step_keys(result) == DQN
    assert logged(result, "step_size") == [0.02] * 3


@pytest.mark.parametrize(
    ("plug_in", "keys"),
    [
        ("Contrary", {"gradient_norm", "step_size"}),
        ("Gauged", {"gradient_norm", "step_size", "value_loss", "q", "answer"}),
        ("SelfTaught", {"decay"}),
    ],
)
def test_a_plug_in_logs_what_its_base_classes_measured(plug_in, keys):
    result = train(*SHORT, f"+agent._target_=support.plugins.{plug_in}")
    assert step_keys(result) == {"reward", "exploration", "loss", *keys}


@pytest.mark.parametrize(("limit", "clip"), [(math.inf, "norm"), (0.1, "norm"), (0.1, "value")])
def test_the_gradient_norm_is_before_clipping(backend, limit, clip):
    # Q is 0 and its target 0.5, so the gradient is -0.5 * (2, 2) and, for the bias, -0.5.
    learner = zeroed(backend, "dqn", Blueprint(2, 2, (), 1, 0.1, limit, clip, 1.0))
    seen = np.float32([[2, 2]])
    metrics = learner.update(Batch(seen, np.int64([0]), np.float32([0.5]), seen, np.float32([0])))
    assert metrics == {"loss": 0.125, "value_loss": 0.125, "q": 0, "gradient_norm": 1.5}


def test_ppo_at_the_start_of_a_round_with_a_uniform_policy(backend):
    learner = zeroed(backend, "ppo", Blueprint(1, 4, (), 2, 0.1, 0.1, "norm", 1.0, choices=(4,)))
    seen = action = np.zeros((2, 1), np.float32)
    log_prob, advantage, target = np.float32([[-math.log(4)] * 2, [2, 2], [1, 1]])
    # Only biases have gradients: -2 * (3/4, -1/4, -1/4, -1/4) for the policy, -1 for the value.
    expected = {"policy_loss": -2, "value_loss": 0.5, "loss": -1.5, "gradient_norm": 2}
    expected |= {"entropy": math.log(4), "clip_fraction": 0}
    metrics = learner.update(Minibatch(seen, action, log_prob, advantage, target))
    assert metrics == pytest.approx(expected, rel=1e-5)


def test_the_clip_fraction_counts_ratios_outside_the_range_on_both_sides(backend):
    learner = zeroed(backend, "ppo", Blueprint(1, 2, (), 4, 0.1, 1.0, "norm", 1.0, choices=(2,)))
    zeros, ones = np.zeros((4, 1), np.float32), np.ones(4, np.float32)
    log_prob = np.log(0.5 / np.float32([0.7, 0.9, 1.1, 1.3]))
    assert learner.update(Minibatch(zeros, zeros, log_prob, ones, ones))["clip_fraction"] == 0.5


def test_the_step_size_follows_plasticity_also_across_a_resume(backend):
    phases = "extensions.plasticity.phases=[{name:a,value:3,steps:15},{name:b,value:0.5,encoder:9}]"
    options = (*SHORT, f"backend={backend}", "+extensions=[plasticity]", phases)
    options += ("agent.step_size=0.01",)
    whole = train(*options)
    assert logged(whole, "step_size") == pytest.approx([0.03, 0.005, 0.005])
    assert train(*options, "run.dir=run", callbacks=[signal_at(17)]).exit_code == 75
    assert outcome(train(*options, "run.dir=run")) == outcome(whole)


def test_a_gradient_norm_that_overflows_is_no_divergence(backend):
    # The Huber loss stays finite, but the squares of the gradient do not fit in float32.
    options = (f"backend={backend}", "agent.hidden=[]", "agent.gradient_clip=value")
    result = train(*SHORT, *env("Walk", offset="1e25"), *options)
    assert result.exit_code == 0
    assert logged(result, "gradient_norm") == []  # JSON has no infinity
