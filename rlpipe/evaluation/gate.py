"""Decides from held-out returns whether a policy is good enough."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rlpipe.core.progress import lowest
from rlpipe.core.result import Baseline, Gate, verdict_of, worst_verdict
from rlpipe.evaluation.interval import enough_for_all, episodes_needed, estimate


def judge(
    returns: Sequence[float],
    min_return: float | None,
    confidence: float,
    worst: float | None = None,
) -> Gate:
    """The verdict on these returns. `worst` is the lowest return known to be possible."""
    found, needed = estimate(returns, confidence, worst), None
    verdict = verdict_of(found.lower, found.upper, min_return)
    if verdict == "inconclusive" and min_return is not None:
        needed = episodes_needed(returns, min_return, confidence, worst)
    return Gate(
        verdict=verdict,
        **found._asdict(),
        episodes=len(returns),
        cut_off=0,
        min_return=min_return,
        confidence=confidence,
        episodes_needed=needed,
        worst_allowed_for=lowest(worst, *returns),
    )


def against_baseline(
    gate: Gate,
    baseline: Baseline,
    ours: Sequence[float],
    theirs: Sequence[float],
    worst: float | None = None,
) -> Gate:
    """Adds a test of each episode's difference from the baseline. The worse verdict stands."""
    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    worst_difference = None if worst is None else worst - fmean(theirs)
    gain = judge(differences, -baseline.margin, gate.confidence, worst_difference)
    tested = replace(
        baseline,
        verdict=gain.verdict,
        mean=fmean(theirs),
        difference=gain.mean,
        lower=gain.lower,
        upper=gain.upper,
    )
    worse = worst_verdict([gate.verdict, tested.verdict])
    needs = [test.episodes_needed for test in (gate, gain) if test.verdict == "inconclusive"]
    needed = enough_for_all(needs) if worse == "inconclusive" else None
    return replace(gate, verdict=worse, baseline=tested, episodes_needed=needed)
