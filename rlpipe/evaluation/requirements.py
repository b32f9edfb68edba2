"""Puts bounds on the gate's task metrics, and judges those that `gate.require` names."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rlpipe.core.metric_names import list_names
from rlpipe.core.progress import Ranges
from rlpipe.core.result import Gate, GatedMetric, Note, Verdict, verdict_of, worst_verdict
from rlpipe.evaluation import interval, metric_watch
from rlpipe.evaluation.player import Played


class Requirement(NamedTuple):
    min: float | None = None
    max: float | None = None
    worst: float | None = None  # the worst value that an episode can have, if the user knows it


def judge_metric(
    values: Sequence[float],
    episodes: int,
    requirement: Requirement,
    confidence: float,
    seen: Sequence[float] = (),
    is_certain: bool = False,
) -> GatedMetric:
    """Judges a metric by `values`, which are from those of the gate's `episodes` that have it.

    `seen` is values from earlier in the run. With `is_certain`, equal values are all that can be.
    """
    metric = GatedMetric(episodes=len(values), **requirement._asdict())
    is_required = requirement != Requirement()
    if not all(map(math.isfinite, values)) or max(map(abs, values), default=0) > interval.LARGEST:
        return replace(metric, verdict="failed" if is_required else "none")
    if len(values) < episodes:  # the episodes that lack it may be the bad ones
        mean = math.fsum(values) / len(values) if values else None
        return replace(metric, mean=mean, verdict="inconclusive" if is_required else "none")

    lowest, highest = min([*values, *seen]), max([*values, *seen])
    if requirement.worst is not None and requirement.min is not None:
        lowest = min(requirement.worst, *values)
    elif requirement.worst is not None:
        highest = max(requirement.worst, *values)
    is_rate = {*values, lowest, highest} <= {0, 1}
    if is_certain and min(values) == max(values):
        found = interval.Estimate(values[0], values[0], values[0])
    elif is_rate:
        found = interval.rate(sum(values), len(values), confidence)
    else:
        found = interval.estimate(values, confidence, lowest, highest)

    verdicts: list[Verdict] = ["none"]
    needs = []
    for sign, bar, worst in ((1, requirement.min, lowest), (-1, requirement.max, highest)):
        if bar is not None:
            lower, upper = sorted((sign * found.lower, sign * found.upper))
            verdicts.append(verdict_of(lower, upper, sign * bar))
            if verdicts[-1] == "inconclusive":
                worst = (1 - sign) / 2 if is_rate else worst
                turned = [sign * value for value in values]
                needs.append(interval.episodes_needed(turned, sign * bar, confidence, sign * worst))
    verdict = worst_verdict(verdicts)
    needed = interval.enough_for_all(needs) if verdict == "inconclusive" else None
    return replace(
        metric, **found._asdict(), verdict=verdict, is_rate=is_rate, episodes_needed=needed
    )


def with_metrics(
    gate: Gate,
    values: Mapping[str, Sequence[float]],
    requirements: Mapping[str, Requirement],
    seen: Ranges,
    is_certain: bool = False,
) -> Gate:
    """Adds every task metric to the gate, the required ones first. The worst verdict stands."""
    metrics = {
        name: judge_metric(
            values.get(name, ()),
            gate.episodes,
            requirements.get(name, Requirement()),
            gate.confidence,
            seen.get(name, ()),
            is_certain,
        )
        for name in {**requirements, **values}
    }
    tests: list[Gate | GatedMetric] = [gate, *metrics.values()]
    verdict = worst_verdict(test.verdict for test in tests)
    needs = [test.episodes_needed for test in tests if test.verdict == "inconclusive"]
    needed = interval.enough_for_all(needs) if verdict == "inconclusive" else None
    return replace(gate, metrics=metrics, verdict=verdict, episodes_needed=needed)


def notes_on(gate: Gate, episodes: Sequence[Played], seen: Ranges) -> Iterator[Note]:
    """Notes on the required metrics. `seen` has their ranges over the run and its gate."""
    came = [name for name, metric in gate.metrics.items() if metric.episodes]
    for name, metric in gate.requirements.items():
        if metric.episodes < gate.episodes:
            yield Note(
                "missing_metric",
                f"gate.require: {name} is missing in {gate.episodes - metric.episodes} of "
                f"{gate.episodes} episodes. {list_names(came)} Give it in every episode's last "
                "info, or name it in env.metrics.",
            )
        elif metric.mean is None:
            yield Note(
                "non_finite_metric",
                f"gate.require: {name} is NaN, infinite or no number in some of the episodes.",
            )
        elif gate.verdict == "passed":
            yield from _on_a_pass(name, metric, *seen[name])
    if gate.verdict == "passed":
        yield from metric_watch.notes_on([episode.doubts for episode in episodes])


def _on_a_pass(name: str, metric: GatedMetric, lowest: float, highest: float) -> Iterator[Note]:
    if metric.worst is not None:
        worst = highest if metric.min is None else lowest
        if worst > metric.worst if metric.min is None else worst < metric.worst:
            yield Note(
                "worst_value_exceeded",
                f"gate.require.{name}.worst is {metric.worst:g}, but {worst:g} was seen. "
                "The bound allows too little for failures.",
            )
        return
    was_below = metric.min is not None and lowest < metric.min
    was_above = metric.max is not None and highest > metric.max
    # A rate's interval allows for a 0 and a 1. Where only one of them was seen, it may be a count.
    fits_a_rate = metric.is_rate and 0 < (metric.min or metric.max or 0) < 1
    if not (was_below or was_above or fits_a_rate):
        yield Note(
            "nothing_worse_seen",
            f"No episode of training, evaluation or the gate missed {metric.describe(name)}, so "
            "the bound cannot allow for rare failures, and any policy might pass. If failures "
            f"are possible, set gate.require.{name}.worst. Without env.metrics.{name}, it is the "
            "last step's value alone.",
        )
