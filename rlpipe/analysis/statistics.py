"""Statistics of few, skewed scores (Agarwal et al. 2021). A stratum is one environment's scores."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

import numpy as np
from scipy.stats import rankdata, trim_mean

from rlpipe.core.protocols import Array

Strata = Sequence[Array]
_MAX_RUNS_FOR_EXACT = 80  # with more, the normal approximation is good enough
_MOST_DRAWS = 2_000_000  # at a time, so that many runs take no more memory than few


def iqm(scores: Array) -> Array:
    """The interquartile mean: the mean of the middle half, along the last axis."""
    return np.asarray(trim_mean(scores, 0.25, axis=-1))


def is_iqm_only_of_the_lowest(count: int, runs: int) -> bool:
    """Whether the middle half of `runs` scores lies within the lowest `count` of them."""
    return count >= runs - runs // 4


def iqm_interval(strata: Strata, resamples: int = 10_000) -> Array:
    """The IQM's 95% interval, by stratified percentile bootstrap. Runs are the last axis."""
    rng, iqms = np.random.default_rng(0), []
    at_once = max(_MOST_DRAWS // sum(map(np.size, strata)), 1)
    for done in range(0, resamples, at_once):
        count, drawn = min(at_once, resamples - done), []
        for scores in map(np.asarray, strata):
            runs = scores.shape[-1]
            drawn.append(scores[..., rng.integers(runs, size=(count, runs))])
        iqms.append(iqm(np.concatenate(drawn, axis=-1)))
    return np.quantile(np.concatenate(iqms, axis=-1), [0.025, 0.975], axis=-1)


def probability_of_improvement(a: Strata, b: Strata) -> float:
    """The chance that a run of `a` beats one of `b` in a random environment. A tie counts half."""
    shares = []
    for ours, theirs in zip(a, b, strict=True):
        wins = rankdata([*ours, *theirs])[: len(ours)].sum() - len(ours) * (len(ours) + 1) / 2
        shares.append(wins / len(ours) / len(theirs))
    return float(np.mean(shares))


def rank_test(a: Strata, b: Strata) -> tuple[float, float]:
    """A stratified rank-sum test: `a`'s rank sum minus its expectation, and the two-sided p-value.

    With one stratum, this is the Mann-Whitney test. Ties share their ranks, and the p-value is
    exact with them too.
    """
    # Doubled, so that the shared ranks of ties are integers.
    ranks = [(2 * rankdata([*x, *y])).astype(int) for x, y in zip(a, b, strict=True)]
    strata = list(zip(ranks, map(len, a), strict=True))
    observed = sum(own[:count].sum() for own, count in strata)
    excess = observed - sum(count * (len(own) + 1) for own, count in strata)
    if sum(map(len, ranks)) > _MAX_RUNS_FOR_EXACT:
        variance = sum(own.var(ddof=1) * count * (1 - count / len(own)) for own, count in strata)
        tail = NormalDist().cdf((1 - abs(excess)) / math.sqrt(variance)) if variance else 1
    else:
        chances = np.ones(1)
        for own, count in strata:
            chances = np.convolve(chances, _chance_of_each_sum(tuple(sorted(own)), count))
        tail = min(chances[: observed + 1].sum(), chances[observed:].sum())
    return excess / 2, min(2 * float(tail), 1.0)


def smallest_p_value(a: Strata, b: Strata) -> float:
    """The lowest p-value that `rank_test` can give for groups of these sizes."""
    return 2 / math.prod(math.comb(len(x) + len(y), len(x)) for x, y in zip(a, b, strict=True))


@cache
def _chance_of_each_sum(ranks: tuple[int, ...], count: int) -> Array:
    """The distribution of the sum of `count` of the `ranks`, drawn without replacement."""
    ways = np.zeros((count + 1, sum(ranks) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    chances: Array = ways[count] / ways[count].sum()
    return chances
