"""Decides from held-out returns whether a policy is good enough."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

import numpy as np

from rlpipe.core.result import Gate, Verdict
from rlpipe.pipeline.evaluation import Played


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


def judge(played: Played, min_return: float | None, confidence: float) -> Gate:
    returns = played.returns
    lower = lower_bound(returns, confidence)
    upper = -lower_bound([-value for value in returns], confidence)
    verdict: Verdict
    if min_return is None:
        verdict = "none"
    elif lower >= min_return:
        verdict = "passed"
    else:
        verdict = "failed" if upper < min_return else "inconclusive"
    return Gate(
        verdict=verdict,
        mean=min(max(fmean(returns), lower), upper),  # equal returns can round past their bounds
        lower=lower,
        upper=upper,
        episodes=len(returns),
        cut_off=played.cut_off,
        min_return=min_return,
        confidence=confidence,
    )
