"""Decides from held-out returns whether a policy is good enough."""

from dataclasses import replace
from statistics import fmean

from rlpipe.core.result import Baseline, Gate, Verdict
from rlpipe.evaluation.interval import Estimate, estimate
from rlpipe.evaluation.player import Played

_WORST_FIRST = ("failed", "inconclusive", "passed", "none")


def _verdict(mean: Estimate, threshold: float | None) -> Verdict:
    if threshold is None:
        return "none"
    if mean.lower >= threshold:
        return "passed"
    return "failed" if mean.upper < threshold else "inconclusive"


def judge(played: Played, min_return: float | None, confidence: float) -> Gate:
    found = estimate(played.returns, confidence)
    return Gate(
        verdict=_verdict(found, min_return),
        **found._asdict(),
        episodes=len(played.returns),
        cut_off=played.cut_off,
        min_return=min_return,
        confidence=confidence,
    )


def against_baseline(gate: Gate, baseline: Baseline, ours: Played, theirs: Played) -> Gate:
    """Adds a test of each episode's difference from the baseline. The worse verdict stands."""
    differences = [a - b for a, b in zip(ours.returns, theirs.returns, strict=True)]
    gain = estimate(differences, gate.confidence)
    tested = replace(
        baseline,
        verdict=_verdict(gain, -baseline.margin),
        mean=fmean(theirs.returns),
        difference=gain.mean,
        lower=gain.lower,
        upper=gain.upper,
    )
    worse = min(gate.verdict, tested.verdict, key=_WORST_FIRST.index)
    return replace(gate, verdict=worse, baseline=tested)
