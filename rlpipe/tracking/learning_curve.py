"""Plots a run's learning curve, with its evaluations, its threshold and where it stopped."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlpipe.console.summary import STOP_REASONS
from rlpipe.core.disk import atomic_write
from rlpipe.core.result import Gate, TrainResult
from rlpipe.core.text import escape_mathtext
from rlpipe.tracking.curve import Curve


def draw(
    path: Path,
    title: str,
    result: TrainResult,
    episodes: Curve,
    evaluations: Curve,
    policy_score: float | None,
    metric: str = "return",
) -> None:
    """The points are of `metric`, which is the return or a task metric."""
    figure = Figure((9, 4.6))
    figure.subplots_adjust(0.11, 0.23, 0.97, 0.93)  # a layout engine would draw it all twice
    axes, end = figure.subplots(), result.total_transitions
    if episodes.points:
        steps, returns = np.array(episodes.points).T
        axes.plot(steps, returns, ".", color="silver", ms=3, label="episodes")
        width = max(len(steps) // 25, 1)
        label = f"mean of the last {width * episodes.stride:,}"
        axes.plot(steps, episodes.moving_means(width), "gray", linewidth=1, label=label)
    if evaluations.points:
        axes.plot(*np.array(evaluations.points).T, "C0.-", label="evaluations")
    if policy_score is not None:
        axes.plot(result.policy_step or 0, policy_score, "C1*", ms=14, label="the run's policy")
    if result.gate:
        _draw_gate(axes, end * 1.03, result.gate, metric)
    reason = STOP_REASONS.get(result.stop_reason, result.status)
    axes.axvline(end, color="black", ls=":", linewidth=1, label=reason)
    axes.set(title=escape_mathtext(title), xlabel="environment steps", xlim=0)
    axes.set_ylabel(escape_mathtext(metric))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="lower center", ncols=4, frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _draw_gate(axes: Axes, at: float, gate: Gate, metric: str) -> None:
    mean, lower, upper, bars = gate.mean, gate.lower, gate.upper, [gate.min_return]
    if metric != "return":
        own = gate.metrics.get(metric)
        if not own or own.mean is None or own.lower is None or own.upper is None:
            return
        mean, lower, upper, bars = own.mean, own.lower, own.upper, [own.min, own.max]
    label = f"gate: {mean:.4g}" + ("" if gate.verdict == "none" else f", {gate.verdict}")
    marker = "C3D" if gate.exit_code else "C2D"
    axes.errorbar(at, mean, [[mean - lower], [upper - mean]], fmt=marker, capsize=4, label=label)
    for bar in (bar for bar in bars if bar is not None):
        axes.axhline(bar, color="C2", ls="--", label=f"threshold {bar:g}")
