"""A run's outcome in words, for the console and for MLflow."""

from collections.abc import Sequence

from rlpipe.core.result import (
    TRAINING_RETURN,
    Baseline,
    Gate,
    GatedMetric,
    Note,
    TrainResult,
    verdict_of,
)
from rlpipe.core.text import counted

_MOST_METRICS_SHOWN = 8
STOP_REASONS = {
    "budget": "the budget is spent",
    "reward_threshold": "stopped early, at the reward threshold",
    "patience": "stopped early, with no more improvement",
    "callback": "a callback stopped it",
    "trainer": "the trainer ended by itself",
    "signal": "a signal arrived",
    "max_seconds": "train.max_seconds is up",
}


def closing_summary(result: TrainResult, mlflow: str | None, resume_command: str) -> str:
    rows = outcome_rows(result) | {
        "Run folder": str(result.run_dir),
        "MLflow": mlflow,
        "Continue": resume_command if result.status == "interrupted" else None,
    }
    return "\n".join([headline(result), *(row(*pair) for pair in rows.items() if pair[1])])


def row(label: str, text: str | None) -> str:
    return f"  {label:<12}{text}"


def headline(result: TrainResult) -> str:
    if result.backend == "fixed" and result.status == "finished":
        return "Finished: a fixed policy needs no training."
    return f"{result.status.capitalize()}: {result.error or STOP_REASONS[result.stop_reason]}."


def outcome_rows(result: TrainResult) -> dict[str, str]:
    summary = result.summary
    is_script = result.backend == "script"  # whose returns may be means over many episodes
    episodes = "" if is_script else f" and {counted(summary.total_episodes, 'episode')}"
    has_step = bool(result.policy_step) if is_script else result.policy_step is not None
    rows = {
        "Agent": result.auto and "{agent}, chosen since {why}".format(**result.auto),
        "Training": f"{summary.total_steps:,} steps{episodes} in {summary.total_time:.1f} s",
        "Score": not result.gate and _training_score(result.training_score),
        "Policy": has_step and f"from step {result.policy_step:,}",
        "Gate": result.gate and _verdict(result.gate, result.notes),
        "Bounds": result.gate and _bounds(result.gate),
        "Baseline": result.gate and result.gate.baseline and _baseline(result.gate.baseline),
        **(metric_rows(result.gate) if result.gate else {}),
        **numbered("Note", [note.message for note in result.notes]),
        "Weights": result.weights_loaded is not None and _weights(result),
        "Resumed": not result.exact and "inexactly, so not to the weights of an unbroken run",
    }
    if result.backend == "fixed":
        del rows["Training"], rows["Policy"]
    return {label: text for label, text in rows.items() if isinstance(text, str)}


def _training_score(score: float | None) -> str | None:
    if score is None:
        return None
    return f"{TRAINING_RETURN} {score:.4g}, by the script's own figures. No policy was tested"


def numbered(label: str, texts: Sequence[str]) -> dict[str, str]:
    if len(texts) == 1:
        return {label: texts[0]}
    return {f"{label} {number}": text for number, text in enumerate(texts, 1)}


def metric_rows(gate: Gate) -> dict[str, str]:
    """A table of the requirements, and then a row with the means of the other task metrics."""
    table = []
    for name, metric in gate.requirements.items():
        verdict = metric.verdict if metric.verdict == "passed" else metric.verdict.upper()
        table.append((verdict, metric.describe(name), _measured(metric, gate.episodes)))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = numbered("Require", ["  ".join(map(str.ljust, r, widths)).rstrip() for r in table])
    others = [
        f"{name} {metric.mean:.4g}"
        + (f" (only {metric.episodes} episodes have it)" if metric.episodes < gate.episodes else "")
        for name, metric in gate.metrics.items()
        if metric.mean is not None and not metric.is_required
    ]
    if len(others) > _MOST_METRICS_SHOWN:
        others[_MOST_METRICS_SHOWN:] = [f"and {len(others) - _MOST_METRICS_SHOWN} more"]
    return rows | ({"Metrics": ", ".join(others)} if others else {})


def _measured(metric: GatedMetric, episodes: int) -> str:
    if metric.episodes < episodes:
        return f"missing in {episodes - metric.episodes} of {episodes} episodes"
    if metric.mean is None or metric.lower is None or metric.upper is None:
        return "not a finite number"
    is_near_min = metric.max is None or (metric.min is not None and metric.lower < metric.min)
    bar = metric.min if is_near_min else metric.max
    mean, lower, upper = _figures([metric.mean, metric.lower, metric.upper], bar)
    count = f" ({round(metric.mean * episodes)} of {episodes})" if metric.is_rate else ""
    hint = ". A rate is at most 1" if metric.is_rate and (metric.min or 0) > 1 else ""
    return f"mean {mean}{count}, bounds {lower} to {upper}{hint}"


def verdict_by_test(gate: Gate, is_terse: bool = False) -> dict[str, str]:
    """The verdict of each test that the gate made. If terse, a lone threshold is just a number."""
    tests: dict[str, str] = {}
    if gate.min_return is not None:
        subject = "" if is_terse and not gate.requirements else "return >= "
        name = f"{subject}{gate.min_return:.12g}"
        tests[name] = verdict_of(gate.lower, gate.upper, gate.min_return)
    if gate.baseline and gate.baseline.found:
        tests["the baseline"] = gate.baseline.verdict
    return tests | {own.describe(name): own.verdict for name, own in gate.requirements.items()}


def _verdict(gate: Gate, notes: Sequence[Note]) -> str:
    mean, lower, upper = _figures([gate.mean, gate.lower, gate.upper], gate.min_return)
    codes = {note.code for note in notes}
    episodes = f"{gate.episodes} {'' if 'not_held_out' in codes else 'held-out '}episodes"
    if "one_episode" in codes:
        episodes = f"one episode, played {gate.episodes} times"
    is_limited = gate.step_limit or gate.distinct_episodes is None
    text = (
        f"{_tests(gate)}. Mean return {mean}, {gate.confidence * 100:g}% bounds {lower} to "
        f"{upper}, over {episodes}{cut_off_note(gate.cut_off if is_limited else 0, gate.episodes)}"
    )
    if gate.episodes_needed:
        return f"{text}. About gate.episodes={gate.episodes_needed} would settle it"
    if gate.verdict == "inconclusive" and gate.distinct_episodes and "missing_metric" not in codes:
        return f"{text}. It is too close for more episodes to settle"
    return text


def _bounds(gate: Gate) -> str | None:
    if gate.min_return is None or gate.worst_allowed_for is None or gate.lower == gate.upper:
        return None
    source = "the lowest that the run saw" if gate.worst_return is None else "gate.worst_return"
    return (
        f"each one-sided. The lower allows for rare returns of {gate.worst_allowed_for:.4g} "
        f"({source})"
    )


def _tests(gate: Gate) -> str:
    """The verdict, with the tests that gave it, and then any that went better."""
    if not (tests := verdict_by_test(gate, is_terse=True)):
        return "no threshold"
    deciding = " and ".join(name for name, verdict in tests.items() if verdict == gate.verdict)
    untabled = list(tests.items())[: len(tests) - len(gate.requirements)]
    others = (f" ({own} against {name})" for name, own in untabled if own != gate.verdict)
    return f"{gate.verdict.upper()} against {deciding}{''.join(others)}"


def _baseline(baseline: Baseline) -> str:
    if baseline.found is None:
        return f"none: {baseline.name} did not exist yet"
    gains = [baseline.difference or 0.0, baseline.lower or 0.0, baseline.upper or 0.0]
    difference, lower, upper = _figures(gains, -baseline.margin, sign="+")
    return (
        f"{baseline.verdict} with a margin of {baseline.margin:g}. {baseline.found} has "
        f"{_figures([baseline.mean or 0.0], None)[0]}; the difference is {difference}, "
        f"bounds {lower} to {upper}"
    )


def _figures(values: Sequence[float], threshold: float | None, sign: str = "") -> list[str]:
    """The values with enough decimals to tell them from each other, from 0, and from the bar."""
    distinct = {*values, 0.0, *([] if threshold is None else [threshold])}
    bar = threshold or 0.0
    for decimals in range(1 if max(map(abs, values)) >= 10 else 2, 12):
        sides = all((round(v, decimals) > bar) == (v > bar) for v in values)
        if sides and len({round(v, decimals) for v in distinct}) == len(
            {round(v, 11) for v in distinct}
        ):
            break
    return [f"{value:{sign}.{decimals}f}" for value in values]


def _weights(result: TrainResult) -> str:
    if origin := result.weights_init:
        return f"began from {origin['source']}, as of its step {origin['step']:,}"
    loaded = "began from the stored ones" if result.weights_loaded else "began anew"
    return f"{loaded}, and were {'stored' if result.weights_persisted else 'not stored'}"


def cut_off_note(count: int, episodes: int) -> str:
    return f"; {count} of {episodes} cut off by the step limit" if count else ""
