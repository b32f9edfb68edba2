import numpy as np
import pytest

from rlpipe.evaluation.interval import estimate
from rlpipe.tuning.confirmation import paired_gain
from rlpipe.tuning.jobs import Outcome
from rlpipe.tuning.objectives import Objective

RISING = Outcome("finished", False, [(10, 0.0), (20, 100.0), (40, 40.0)])
STOPPED_EARLY = Outcome("finished", True, [(10, 0.0), (20, 100.0)])
DIVERGED = Outcome("diverged", True, [(10, 100.0)])


@pytest.mark.parametrize(
    ("objective", "scores"),
    [
        (Objective("return"), [100, 100, -7]),
        # (0*10 + 100*10 + 40*20) / 40, and (0*10 + 100*30) / 40.
        (Objective("area"), [45, 75, -7]),
        (Objective("steps_to_threshold", 100), [20, 20, 160]),
        (Objective("steps_to_threshold", 101), [160, 160, 160]),
    ],
)
def test_scores(objective, scores):
    runs = (RISING, STOPPED_EARLY, DIVERGED)
    assert [objective.score(run, horizon=40, budget=80, floor=-7) for run in runs] == scores


def test_the_gate_replaces_the_best_evaluation():
    gated = Outcome("finished", False, RISING.curve, gate_mean=80.0)
    assert Objective("return").score(gated, 40, 40, 0) == 80


def test_a_run_trains_on_only_while_its_score_can_change():
    assert not Objective("area").is_score_final(RISING)
    assert Objective("area").is_score_final(STOPPED_EARLY)
    assert Objective("steps_to_threshold", 100).is_score_final(RISING)


def test_an_estimate_is_at_least_students_interval():
    # The mean is 2, its standard error 1/sqrt(3), and t(0.975, 2) is 4.3027.
    assert estimate([1.0, 2.0, 3.0], 0.975) == pytest.approx((2, -0.4841, 4.4841), abs=1e-4)


@pytest.mark.parametrize("seeds", [4, 10])
def test_a_winner_like_the_baseline_is_seldom_clearly_better_and_a_far_better_one_is(seeds):
    rng = np.random.default_rng(seeds)
    learned = rng.random((1000, 2, seeds)) < 0.5
    sweeps = 100 * learned + rng.normal(0, 10, learned.shape)
    assert np.mean([paired_gain(a, b).lower > 0 for a, b in sweeps]) <= 0.06
    assert all(paired_gain(a - 500, b, sign=-1).lower > 0 for a, b in sweeps[:100])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_failure_of_a_trial_as_good_as_the_winner_widens_the_interval(sign):
    winner, baseline = sign * np.array([[11.0, 12, 11, 12], [10, 10, 10, 10]])

    def lower(*rivals):
        return paired_gain(winner, baseline, sign, sign * np.array(rivals)).lower

    assert lower([12, 0]) < 0 < lower([12, 11]) == lower()
    assert lower([5, 0]) == lower()  # it never scored as the winner does
