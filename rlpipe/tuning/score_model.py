"""What each trial would score over many seeds, by a Gaussian process over all of a study's runs.

A run's score is the sum of four parts: a smooth function of its trial's values, what is peculiar
to that trial, what its seed does to every trial, and luck. The first two are the estimate. So a
lucky score counts for little if similar trials did worse, and an easy seed counts for nothing.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rlpipe.core.protocols import Array

Position = tuple[float | str, ...]  # for each parameter, a place from 0 to 1 or a choice's name

# The priors are normal, on the logarithms. The scores have a variance of 1.
_USUAL_VARIANCES = np.log([1.0, 0.02, 0.05, 0.3])  # of the four parts
_USUAL_RELEVANCE = 0.5  # of a parameter: 1 / length scale²
_PRIOR_DEVIATION = 1.5
_BOUNDS = (-14.0, 6.0)
_ITERATIONS = 25


class Estimates(NamedTuple):
    """For each trial, on a scale that only keeps the order. Higher is better."""

    expected: list[float]
    observed: list[float]  # the mean of its own runs, less what their seeds do to every trial


@lru_cache(maxsize=2)  # a study's standings are asked for far more often than they change
def estimates(positions: tuple[Position, ...], scores: tuple[tuple[float, ...], ...]) -> Estimates:
    """`scores` has each trial's, on the first so many of one list of seeds. Higher is better."""
    from scipy.optimize import minimize  # slow to import

    counts = list(map(len, scores))
    trial = np.repeat(np.arange(len(scores)), counts)
    seed = np.concatenate(list(map(np.arange, counts)))
    y = _standardised(np.concatenate(scores))
    kernel = _Kernel(_squared_distances(positions), trial, seed)
    usual = np.append(_USUAL_VARIANCES, [_USUAL_RELEVANCE] * len(positions[0]))

    def negative_log_posterior(logs: Array) -> tuple[float, Array]:
        parts, slopes = kernel.parts_and_slopes(logs)
        inverse = np.linalg.inv(covariance := parts.sum(axis=0))
        weights, offset = inverse @ y, (logs - usual) / _PRIOR_DEVIATION
        residual = inverse - np.outer(weights, weights)
        loss = y @ weights + np.linalg.slogdet(covariance)[1] + offset @ offset
        gradient = np.tensordot(np.concatenate([parts, slopes]), residual, 2)
        return loss / 2, gradient / 2 + offset / _PRIOR_DEVIATION

    bounds, options = [_BOUNDS] * len(usual), {"maxiter": _ITERATIONS}
    with threadpool_limits(1):  # the workers have the other cores
        fit = minimize(negative_log_posterior, usual, jac=True, bounds=bounds, options=options)
        parts, _ = kernel.parts_and_slopes(fit.x)
        smooth, peculiar, of_seed, _ = parts @ np.linalg.solve(parts.sum(axis=0), y)
    by_trial = (np.bincount(trial, own) / counts for own in (smooth + peculiar, y - of_seed))
    return Estimates(*(own.round(9).tolist() for own in by_trial))  # so that equals tie


class _Kernel(NamedTuple):
    distances: Array  # squared: parameter, trial, trial
    trial: Array  # of each run
    seed: Array

    def parts_and_slopes(self, logs: Array) -> tuple[Array, Array]:
        """Each part's covariance between runs, and the first's derivative by each relevance."""
        variances, relevances = np.split(np.exp(logs), [len(_USUAL_VARIANCES)])
        scaled = self.distances * relevances[:, None, None]
        r = np.sqrt(5 * scaled.sum(axis=0))
        matern = (1 + r + r * r / 3) * np.exp(-r)
        slopes = -5 / 6 * variances[0] * (1 + r) * np.exp(-r) * scaled
        pairs = np.ix_(self.trial, self.trial)
        same_trial, same_seed = (own[:, None] == own for own in (self.trial, self.seed))
        parts = np.array([matern[pairs], same_trial, same_seed, same_trial & same_seed])
        return parts * variances[:, None, None], slopes[:, *pairs]


def _squared_distances(positions: tuple[Position, ...]) -> Array:
    columns = map(np.array, zip(*positions, strict=True))
    return np.array(
        [x[:, None] != x if x.dtype.kind == "U" else (x[:, None] - x) ** 2 for x in columns], float
    )


def _standardised(scores: Array) -> Array:
    """Those below the median are drawn in, or one disaster would drown the differences on top."""
    centred = scores - np.median(scores)
    scaled = centred / (centred.max() or centred.std() or 1)
    drawn_in = np.where(scaled < 0, -np.log1p(abs(scaled)), scaled)
    standardised: Array = (drawn_in - drawn_in.mean()) / (drawn_in.std() or 1)
    return standardised
