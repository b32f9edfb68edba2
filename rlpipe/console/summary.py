"""A run's outcome in words, for the console and for MLflow."""

from rlpipe.core.result import Baseline, Gate, TrainResult

STOP_REASONS = {
    "budget": "the budget is spent",
    "reward_threshold": "stopped early, at the reward threshold",
    "patience": "stopped early, with no more improvement",
    "callback": "a callback stopped it",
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
    return f"{result.status.capitalize()}: {result.error or STOP_REASONS[result.stop_reason]}."


def outcome_rows(result: TrainResult) -> dict[str, str]:
    summary = result.summary
    rows = {
        "Training": f"{summary.total_steps:,} steps and {summary.total_episodes:,} episodes "
        f"in {summary.total_time:.1f} s",
        "Policy": result.policy_step is not None and f"from step {result.policy_step:,}",
        "Gate": result.gate and _verdict(result.gate),
        "Baseline": result.gate and result.gate.baseline and _baseline(result.gate.baseline),
        "Weights": result.weights_loaded is not None and _weights(result),
        "Resumed": not result.exact and "inexactly, so not to the weights of an unbroken run",
    }
    return {label: text for label, text in rows.items() if isinstance(text, str)}


def _verdict(gate: Gate) -> str:
    verdict = "no threshold"
    thresholds = [] if gate.min_return is None else [f"{gate.min_return:g}"]
    if gate.baseline and gate.baseline.found:
        thresholds.append("the baseline")
    if thresholds:
        verdict = f"{gate.verdict.upper()} against {' and '.join(thresholds)}"
    return (
        f"{verdict}. Mean return {gate.mean:.1f}, {gate.confidence * 100:g}% bounds "
        f"{gate.lower:.1f} to {gate.upper:.1f}, over {gate.episodes} held-out episodes"
        f"{cut_off_note(gate.cut_off, gate.episodes)}"
    )


def _baseline(baseline: Baseline) -> str:
    if baseline.found is None:
        return f"none: {baseline.name} does not exist yet"
    return (
        f"{baseline.verdict} with a margin of {baseline.margin:g}. {baseline.found} has "
        f"{baseline.mean:.1f}; the difference is {baseline.difference:+.1f}, "
        f"bounds {baseline.lower:+.1f} to {baseline.upper:+.1f}"
    )


def _weights(result: TrainResult) -> str:
    loaded = "began from the stored ones" if result.weights_loaded else "began anew"
    return f"{loaded}, and were {'stored' if result.weights_persisted else 'not stored'}"


def cut_off_note(count: int, episodes: int) -> str:
    return f"; {count} of {episodes} cut off by the step limit" if count else ""
