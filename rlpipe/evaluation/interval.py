"""Confidence bounds on a mean, for samples that are few and skewed."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    mean: float
    lower: float
    upper: float


def estimate(values: Sequence[float], confidence: float) -> Estimate:
    """The mean, with a lower and an upper bound that are each one-sided at `confidence`."""
    lower = lower_bound(values, confidence)
    upper = -lower_bound([-value for value in values], confidence)
    mean = min(max(fmean(values), lower), upper)  # equal values can round past their bounds
    return Estimate(mean, lower, upper)


def lower_bound(returns: Sequence[float], confidence: float) -> float:
    """A one-sided bound on the mean: the lower of Student's, and one that allows for skew.

    The second is a quantile of the Bayesian bootstrap with the worst return counted once more,
    which for pass-or-fail returns is Clopper and Pearson's exact bound. The quantile comes from
    the bootstrap's moments by Cornish and Fisher's expansion. docs/gate.md has the error rates.
    """
    from scipy.special import stdtrit  # slow to import, and not needed before the gate

    if min(returns) == max(returns):
        return returns[0]
    sample = np.array(returns)
    count = len(sample)
    student = sample.mean() - stdtrit(count - 1, confidence) * sample.std(ddof=1) / math.sqrt(count)

    padded = np.append(sample, sample.min())
    deviation = padded.std() / math.sqrt(count + 2)
    skew = np.mean(((padded - padded.mean()) / padded.std()) ** 3)
    skew *= 2 * math.sqrt(count + 2) / (count + 3)
    z = NormalDist().inv_cdf(confidence)
    bootstrap = padded.mean() - deviation * (z - skew * (z * z - 1) / 6)
    return float(min(student, bootstrap))
