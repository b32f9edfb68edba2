"""Masked and mixed losses, against answers worked out on paper, on both backends."""

import math

import numpy as np
import pytest

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.core.protocols import Batch
from support import algorithms


def with_outputs(backend, agent, bias, choices, actions=3, mask_size=3, **keys):
    """A learner whose actor, and its target, give `bias` for any observation."""
    sizes = {"choices": choices, "mask_size": mask_size}
    plan = Blueprint(1, actions, (), 1, 1e-3, math.inf, "norm", 1.0, **sizes)
    learner = algorithms.learner(backend, agent, plan, **keys)
    state = learner.state_dict()
    for group in ("weights", "target"):
        if state["actor"][group]:
            state["actor"][group]["0.weight"][:] = 0
            state["actor"][group]["0.bias"][:] = bias
    learner.load_state_dict(state)
    return learner


def gradient(learner):
    """After Adam's first step, its first moment is a tenth of the gradient."""
    return 10 * learner.state_dict()["actor"]["first_moment"]["0.bias"]


@pytest.mark.parametrize("double", [False, True])
def test_a_target_takes_the_best_action_that_the_next_mask_allows(backend, double):
    learner = with_outputs(backend, "dqn", [1, 9, 2], (3,), double=double)
    seen, following = np.float32([[0, 1, 1, 0]]), np.float32([[0, 1, 0, 1]])
    batch = Batch(seen, np.int64([0]), np.float32([0.5]), following, np.float32([0.5]))
    # The target is 0.5 + 0.5 * 2, and not 0.5 + 0.5 * 9. Q is 1.
    assert learner.update(batch)["loss"] == pytest.approx(0.5**2 / 2)
    assert gradient(learner) == pytest.approx([-0.5, 0, 0])


def test_a_categorical_target_does_too():
    # Over the returns 0 and 1, action 1 is sure of 1, and the others have even odds.
    keys = {"categorical": True, "atom_size": 2, "v_min": 0, "v_max": 1}
    learner = with_outputs("torch", "dqn", [0, 0, -20, 20, 0, 0], (3,), **keys)
    seen = np.float32([[0, 1, 0, 1]])
    batch = Batch(seen, np.int64([0]), np.float32([0]), seen, np.float32([1]))
    assert learner.update(batch)["loss"] == pytest.approx(0, abs=1e-6)  # unmasked, it is ln 2


def test_ppos_ratio_and_entropy_are_those_of_the_masked_distribution(backend):
    learner = with_outputs(backend, "ppo", [0, 7, math.log(3)], (3,), entropy_weight=0.5)
    seen, action = np.float32([[0, 1, 0, 1]]), np.float32([[2]])  # so the odds are 1/4, 0 and 3/4
    assert learner.log_probs_and_values(seen, action)[0] == pytest.approx(math.log(0.75))
    old, one = np.float32([math.log(0.75 / 1.1)]), np.float32([1])
    metrics = learner.update(Minibatch(seen, action, old, one, one))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert metrics["entropy"] == pytest.approx(entropy, rel=1e-5)
    assert metrics["policy_loss"] == pytest.approx(-1.1 - 0.5 * entropy, rel=1e-5)
    slope = 1.1 * 0.25 + 0.5 * 0.25 * (math.log(0.25) + entropy)
    assert gradient(learner) == pytest.approx([slope, 0, -slope], abs=1e-6)


def test_a_mixed_action_sums_its_parts(backend):
    # A choice at odds of 1/4 and 3/4, and a Gaussian with mean 1 and deviation 2.
    outputs = [0, math.log(3), 1, math.log(2)]
    learner = with_outputs(backend, "ppo", outputs, (2,), mask_size=0)
    seen, action, one = np.float32([[0]]), np.float32([[0, 5]]), np.float32([1])
    log_prob = math.log(0.25) - 2**2 / 2 - math.log(2 * math.sqrt(2 * math.pi))
    assert learner.log_probs_and_values(seen, action)[0] == pytest.approx(log_prob)
    metrics = learner.update(Minibatch(seen, action, np.float32([log_prob]), one, one))
    of_the_choice = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    of_the_gaussian = math.log(2 * math.sqrt(2 * math.pi * math.e))
    assert metrics["entropy"] == pytest.approx(of_the_choice + of_the_gaussian)
    assert gradient(learner) == pytest.approx([-0.75, 0.75, -1, -3], abs=1e-5)
