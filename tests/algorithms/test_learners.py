import math

import numpy as np
import pytest

import rlpipe
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.protocols import Batch
from rlpipe.networks.spec import ADAM_BETAS
from support import algorithms
from support.training import env, last_checkpoint, train


def forward(weights, inputs):
    hidden = np.maximum(weights["0.weight"] @ inputs + weights["0.bias"], 0)
    return weights["1.weight"] @ hidden + weights["1.bias"]


def networks(backend, *overrides):
    result = train(f"backend={backend}", "agent.step_size=0.02", "eval.every=0", *overrides)
    return result, last_checkpoint(result)["agent"]["learner"]


@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 1)])
def test_dqn_bootstraps_through_a_time_limit_only(backend, terminates, value):
    options = ("agent.discount=0.9", "agent.target_sync_interval=5", "train.steps=500")
    _, learned = networks(backend, *env("Steady", terminates=terminates), *options)
    assert forward(learned["actor"]["weights"], [1]) == pytest.approx([value] * 2, rel=0.03)


def test_dqn_finds_the_best_action_of_an_offset_space(backend):
    result, _ = networks(backend, *env("Spaces", goal=-1), "train.steps=150")
    assert result.gate.mean == 0


def test_sac_bootstraps_through_a_time_limit(backend):
    # The entropy bonus adds temperature * entropy to each later reward, and the entropy is < ln 2.
    options = ("agent=sac", "agent.discount=0.5", "agent.rho=0.2", "train.steps=300")
    _, learned = networks(backend, *env("Steady", continuous=True), *options)
    assert math.exp(learned["temperature"]["weights"]["log"].item()) < 0.05
    for critic in ("critic1", "critic2"):
        assert forward(learned[critic]["weights"], [1, 0]) == pytest.approx([2], abs=0.1)


def test_sac_finds_the_best_action_within_uneven_bounds(backend):
    problem = env("Spaces", observations="discrete", actions="box", goal=[0.2, 7])
    options = ("agent=sac", "agent.hidden=[32]", "train.batch_size=64", "train.warmup_steps=200")
    result, _ = networks(backend, *problem, *options, "train.steps=600")
    first, second = rlpipe.load_policy(result.run_dir).act(0)
    assert (first, second) == (pytest.approx(0.2, abs=0.2), pytest.approx(7, abs=0.7))


def updated_once(backend, limit=math.inf, clip="norm", rho=1.0):
    """A linear DQN whose gradient is (-2, -2) for the first action's weights, -1 for its bias."""
    blueprint = Blueprint(
        features=2,
        actions=2,
        hidden=(),
        batch_size=1,
        step_size=0.1,
        gradient_limit=limit,
        gradient_clip=clip,
        rho=rho,
    )
    learner = algorithms.learner(backend, "dqn", blueprint)
    seen = np.float32([[2, 2]])
    learner.update(Batch(seen, np.int64([0]), np.float32([100]), seen, np.float32([0])))
    return learner


@pytest.mark.parametrize(
    ("limit", "clip", "expected"),
    [(math.inf, "norm", [2, 2, 1]), (1.5, "norm", [1, 1, 0.5]), (1.5, "value", [1.5, 1.5, 1])],
)
def test_gradient_limits(backend, limit, clip, expected):
    moment = updated_once(backend, limit, clip).state_dict()["actor"]["first_moment"]
    gradient = np.append(moment["0.weight"][0], moment["0.bias"][0]) / (1 - ADAM_BETAS[0])
    assert -gradient == pytest.approx(expected, rel=1e-4)


def test_rho_is_the_online_networks_share(backend):
    learner = updated_once(backend, rho=0.25)  # Adam's first step moves a weight by the step size
    learner.sync_target()
    state = learner.state_dict()["actor"]
    lag = state["weights"]["0.bias"] - state["target"]["0.bias"]
    assert lag == pytest.approx([0.075, 0], abs=1e-6)
