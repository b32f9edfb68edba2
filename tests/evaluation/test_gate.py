import numpy as np
import pytest
from scipy.special import betaincinv

from rlpipe.evaluation.gate import judge
from rlpipe.evaluation.interval import lower_bound
from support.training import env, train

ONE_TO_FIVE = [1.0, 2.0, 3.0, 4.0, 5.0]


@pytest.mark.parametrize(("confidence", "t"), [(0.95, 2.1318), (0.99, 3.7469)])
def test_symmetric_returns_get_students_bounds(confidence, t):
    gate, margin = judge(ONE_TO_FIVE, None, confidence), t * 0.5**0.5
    assert (gate.lower, gate.mean, gate.upper) == pytest.approx(
        (3 - margin, 3, 3 + margin), abs=1e-4
    )


@pytest.mark.parametrize("failures", [1, 3, 10])
def test_rare_failures_get_clopper_and_pearsons_bound(failures):
    returns = [0.0] * failures + [1.0] * (100 - failures)
    exact = betaincinv(100 - failures, failures + 1, 0.05)
    assert lower_bound(returns, 0.95) == pytest.approx(exact, abs=0.002)


@pytest.mark.parametrize(
    ("threshold", "verdict", "code"),
    [
        (None, "none", 0),
        (0, "passed", 0),
        (1.49, "passed", 0),
        (1.5, "inconclusive", 3),
        (4.5, "inconclusive", 3),
        (4.51, "failed", 3),
    ],
)
def test_verdicts(threshold, verdict, code):
    gate = judge(ONE_TO_FIVE, threshold, 0.95)
    assert (gate.verdict, gate.exit_code) == (verdict, code)


def test_equal_returns_pass_at_their_own_value():
    gate = judge([0.1] * 3, 0.1, 0.95)
    assert (gate.verdict, gate.lower, gate.mean, gate.upper) == ("passed", 0.1, 0.1, 0.1)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng, size: rng.normal(0, 1, size), 0),
        (lambda rng, size: -rng.exponential(150, size), -150),
        (lambda rng, size: np.where(rng.random(size) < 0.1, rng.uniform(0, 500, size), 500), 475),
    ],
    ids=["normal", "like Pendulum", "like CartPole"],
)
def test_a_policy_at_its_threshold_passes_about_one_time_in_twenty(draw, mean):
    samples = draw(np.random.default_rng(0), (3000, 100)).tolist()
    passed = np.mean([lower_bound(sample, 0.95) >= mean for sample in samples])
    assert 0.02 < passed < 0.06


@pytest.mark.parametrize(("threshold", "verdict", "code"), [(5, "passed", 0), (5.1, "failed", 3)])
def test_the_verdict_is_the_runs_exit_code(threshold, verdict, code):
    result = train(*env("Steady"), "train.steps=1", f"gate.min_return={threshold}")
    assert (result.gate.verdict, result.gate.episodes, result.exit_code) == (verdict, 4, code)
