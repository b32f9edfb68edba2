"""What the model expects of a trial, where the answer is known."""

import numpy as np
import pytest

from rlpipe.tuning.score_model import estimates

PLACES = tuple((x,) for x in np.linspace(0, 1, 21).tolist())


def best(positions, scores, kind="expected"):
    return int(np.argmax(getattr(estimates(positions, tuple(map(tuple, scores))), kind)))


def test_a_lucky_score_among_poor_neighbours_does_not_lead():
    rng = np.random.default_rng(0)
    scores = [list(1 - 4 * (x - 0.8) ** 2 + rng.normal(0, 0.4, 1 + (x > 0.6))) for (x,) in PLACES]
    scores[5] = [max(map(np.mean, scores)) + 0.2]
    assert best(PLACES, scores, "observed") == 5
    assert PLACES[best(PLACES, scores)][0] == pytest.approx(0.8, abs=0.2)


def test_a_narrow_peak_is_believed_once_it_has_held_up():
    scores = [[x] * 2 for (x,) in PLACES]
    scores[3] = [1.2] * 4
    assert best(PLACES, scores) == 3


@pytest.mark.parametrize("shift", [-3, 3])
def test_a_seed_that_is_easy_or_hard_for_all_counts_for_nothing(shift):
    scores = [
        [x, x + shift] if index % 2 == (shift > 0) else [x] for index, (x,) in enumerate(PLACES)
    ]
    assert (len(scores[20]) == 2) == (shift < 0)  # so its own mean is not the highest
    assert best(PLACES, scores) == 20


def test_a_disaster_does_not_hide_the_differences_on_top():
    scores = [[-1e9 if x < 0.1 else -((x - 0.7) ** 2)] for (x,) in PLACES]
    assert PLACES[best(PLACES, scores)][0] == pytest.approx(0.7, abs=0.11)


def test_choices_and_equal_scores():
    assert best((("a",), ("b",), ("c",)), [[1], [3], [2]]) == 1
    assert set(estimates(PLACES, ((5.0,),) * 21).expected) == {0}


def test_it_picks_better_than_the_best_single_score():
    rng, regrets = np.random.default_rng(1), []
    for _ in range(20):
        x = rng.random((40, 3))
        true = -4 * (x[:, 0] - 0.6) ** 2 + x[:, 1]
        seen = true + rng.normal(0, 0.5, 40)
        chosen = best(tuple(map(tuple, x)), seen[:, None])
        regrets.append(true.max() - true[[chosen, seen.argmax()]])
    ours, naive = np.mean(regrets, axis=0)
    assert ours < 0.7 * naive
