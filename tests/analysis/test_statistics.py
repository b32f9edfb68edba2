from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from rlpipe.analysis import statistics
from rlpipe.analysis.comparison import judge


def test_the_iqm_ignores_the_outer_quarters():
    assert statistics.iqm(np.array([900, 1, 2, 4, 9, -900, 0, 50])) == 4


def test_the_interval_agrees_with_scipys_bootstrap():
    scores = np.random.default_rng(0).gamma(2, size=20)
    theirs = stats.bootstrap(
        [scores],
        lambda x, axis: stats.trim_mean(x, 0.25, axis),
        method="percentile",
        random_state=1,
    )
    assert statistics.iqm_interval([scores]) == pytest.approx(theirs.confidence_interval, rel=0.02)


def test_the_bootstrap_keeps_each_environments_share():
    assert statistics.iqm_interval([np.zeros(4), np.ones(4)]).tolist() == [0.5, 0.5]


def test_the_probability_of_improvement_counts_ties_half_and_environments_alike():
    a, b = [np.array([1, 2]), np.array([9])], [np.array([2, 0, 5]), np.array([0])]
    assert statistics.probability_of_improvement(a, b) == pytest.approx((2.5 / 6 + 1) / 2)


@pytest.mark.parametrize(
    ("sizes", "method"), [((3, 9), "exact"), ((20, 20), "exact"), ((50, 70), "asymptotic")]
)
def test_one_stratum_is_mann_and_whitneys_test(sizes, method):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0.5, 1, sizes[0]), rng.normal(0, 1, sizes[1])
    if method == "asymptotic":
        a, b = a.round(), b.round()
    theirs = stats.mannwhitneyu(a, b, method=method)
    expected = (theirs.statistic - sizes[0] * sizes[1] / 2, theirs.pvalue)
    assert statistics.rank_test([a], [b]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_ties_and_strata_agree_with_trying_every_assignment(seed):
    rng = np.random.default_rng(seed)
    a, b = [rng.integers(1, 4, n) for n in (3, 4)], [rng.integers(3, size=n) for n in (4, 2)]
    ranks = [stats.rankdata([*x, *y]) for x, y in zip(a, b, strict=True)]
    picks = [combinations(own, len(x)) for own, x in zip(ranks, a, strict=True)]
    sums = np.array([sum(map(sum, picked)) for picked in product(*picks)])
    expected = min(2 * min((sums <= sums[0]).mean(), (sums >= sums[0]).mean()), 1)
    assert statistics.rank_test(a, b)[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("seeds", "pairs", "verdict"),
    [(3, 1, "inconclusive"), (4, 1, "better"), (4, 3, "inconclusive"), (5, 3, "better")],
)
def test_a_clean_sweep_needs_enough_seeds_for_the_number_of_pairs(seeds, pairs, verdict):
    judged = judge([np.full(seeds, 500)], [np.full(seeds, 9)], pairs)
    assert (judged["verdict"], judged["tooFewSeeds"]) == (verdict, verdict == "inconclusive")


def test_error_rates():
    a, b = np.random.default_rng(0).standard_normal((2, 600, 10))

    def share(gap, *verdicts):
        return np.mean(
            [judge([x + gap], [y])["verdict"] in verdicts for x, y in zip(a, b, strict=True)]
        )

    assert share(0, "better", "worse") <= 0.06
    assert share(-1.5, "worse") >= 0.8
