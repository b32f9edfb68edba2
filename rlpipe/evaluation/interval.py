"""Confidence bounds on a mean, for samples that are few and skewed."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

LARGEST = 1e100  # beyond this, the powers of a value overflow
_MOST_EPISODES = 10**7


class Estimate(NamedTuple):
    mean: float
    lower: float
    upper: float


def estimate(
    values: Sequence[float],
    confidence: float,
    lowest: float | None = None,
    highest: float | None = None,
) -> Estimate:
    """The mean, with a lower and an upper bound that are each one-sided at `confidence`.

    `lowest` and `highest` are values that are known to be possible, though these may not show it.
    """
    lower = lower_bound(values, confidence, lowest)
    upper = -lower_bound([-v for v in values], confidence, None if highest is None else -highest)
    mean = min(max(fmean(values), lower), upper)  # equal values can round past their bounds
    return Estimate(mean, lower, upper)


def rate(successes: float, count: int, confidence: float) -> Estimate:
    """A share, with Clopper and Pearson's exact bounds. Each is one-sided at `confidence`."""
    from scipy.special import betaincinv  # slow to import, and not needed before the gate

    failures = count - successes
    lower = betaincinv(successes, failures + 1, 1 - confidence) if successes else 0
    upper = betaincinv(successes + 1, failures, confidence) if failures else 1
    return Estimate(successes / count, float(lower), float(upper))


def lower_bound(
    returns: Sequence[float], confidence: float, worst: float | None = None, count: int = 0
) -> float:
    """A one-sided bound on the mean: the lower of Student's, and one that allows for failures.

    The second is a quantile of the Bayesian bootstrap with one more return: the `worst` that is
    known to be possible, or else the sample's. For pass-or-fail returns that is Clopper and
    Pearson's exact bound. The quantile comes from the bootstrap's moments by Cornish and Fisher's
    expansion. docs/gate.md has the error rates.

    With `count`, it is the bound that so many returns would give if they looked like these.
    """
    from scipy.special import stdtrit  # slow to import, and not needed before the gate

    worst = min(returns) if worst is None else min(worst, *returns)
    if worst == max(returns):
        return worst
    sample, count = np.array(returns), count or len(returns)
    student = math.inf  # there is none for one return, as from a data set that holds out only one
    if count > 1:
        error = stdtrit(count - 1, confidence) * sample.std() / math.sqrt(count - 1)
        student = sample.mean() - error

    padded = np.append(sample, worst)
    shares = np.append(np.full(len(sample), count / len(sample)), 1) / (count + 1)
    mean = shares @ padded
    spread = math.sqrt(shares @ (padded - mean) ** 2)
    skew = shares @ ((padded - mean) / spread) ** 3 * 2 * math.sqrt(count + 2) / (count + 3)
    z = NormalDist().inv_cdf(confidence)
    bootstrap = mean - spread / math.sqrt(count + 2) * (z - skew * (z * z - 1) / 6)
    return float(min(student, bootstrap))


def episodes_needed(
    values: Sequence[float], threshold: float, confidence: float, worst: float | None = None
) -> int | None:
    """About how many episodes like these would put a bound on one side of the threshold."""
    if fmean(values) < threshold:
        values, threshold, worst = [-value for value in values], -threshold, None
    count = len(values)
    while count < _MOST_EPISODES:
        count = int(float(f"{count * 1.1 + 1:.2g}"))
        if lower_bound(values, confidence, worst, count) >= threshold:
            return count
    return None


def enough_for_all(needs: Sequence[int | None]) -> int | None:
    """The most of several `episodes_needed`, or None if no number would settle one of them."""
    return max(filter(None, needs)) if all(needs) else None
