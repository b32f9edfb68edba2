"""Renders a comparison as one self-contained HTML page."""

import base64
import io
import math
from importlib.resources import files

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlpipe.analysis import statistics, tables
from rlpipe.analysis.comparison import Comparison
from rlpipe.analysis.groups import Run
from rlpipe.core.protocols import Array
from rlpipe.core.result import TRAINING_RETURN
from rlpipe.core.text import escape_mathtext

_POINTS = 60
_CURVE_RESAMPLES = 500


def render(comparison: Comparison) -> str:
    source = files("rlpipe.analysis").joinpath("report.html").read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(source, autoescape=True)
    return template.render(
        envs=comparison.envs,
        subject=comparison.subject,
        is_by_training=comparison.is_by_training,
        groups=tables.groups(comparison),
        pairs=tables.pairs(comparison),
        differences=tables.differences(comparison),
        notes=comparison.notes(),
        curves=_data_uri(_curves(comparison)),
        profiles=_data_uri(_performance_profiles(comparison)),
    )


def _curves(comparison: Comparison) -> Figure:
    criterion = comparison.criterion
    key = criterion.metric if criterion.is_return else f"info/{criterion.metric}"
    labels = {f"eval/{key}": "evaluation", f"episode/{key}": "training"}
    columns = min(len(comparison.envs), 2)
    rows = math.ceil(len(comparison.envs) / columns)
    figure = Figure((9, 3.4 * rows), layout="constrained")
    for index, env in enumerate(comparison.envs, 1):
        axes = figure.add_subplot(rows, columns, index)
        runs = [[run for run in group.runs if run.env == env] for group in comparison.groups]
        for metric, label in labels.items():  # use the first with enough points for a line
            curves = [[(r, np.array(c)) for r in own if (c := r.series(metric))] for own in runs]
            axes.set(ylabel=escape_mathtext(f"{label} {criterion.metric}"))
            if all(any(len(curve) > 1 for _, curve in own) for own in curves):
                break
        points = (value for own in curves for _, curve in own for value in curve[:, 1])
        worst = min(points, key=criterion.merit, default=0)
        for colour, own in enumerate(curves):
            if own:
                first, last = min(c[0, 0] for _, c in own), max(c[-1, 0] for _, c in own)
                steps = np.linspace(first, last, _POINTS)
                values = np.array([_at(steps, run, curve, worst) for run, curve in own]).T
                band = statistics.iqm_interval([values], _CURVE_RESAMPLES)
                axes.plot(
                    steps, statistics.iqm(values), f"C{colour}", marker="." if first == last else ""
                )
                axes.fill_between(steps, *band, color=f"C{colour}", alpha=0.18, linewidth=0)
        axes.set(title=escape_mathtext(env), xlabel="environment steps")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        _tidy(axes)
    _add_legend(figure, comparison)
    return figure


def _at(steps: Array, run: Run, curve: Array, worst: float) -> Array:
    """A run's curve at `steps`. One that diverged did not stay as good as it last was."""
    after = worst if run.status == "diverged" else None
    return np.asarray(np.interp(steps, curve[:, 0], curve[:, 1], right=after))


def _performance_profiles(comparison: Comparison) -> Figure:
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots()
    everything = np.concatenate([own for group in comparison.groups for own in group.scores])
    margin = np.ptp(everything) / 20 or 1
    bars = np.unique([everything.min() - margin, *everything, everything.max() + margin])
    for colour, group in enumerate(comparison.groups):
        pairs = zip(group.scores, group.ranked, strict=True)
        earned = [np.where(np.isfinite(ranked), own, -np.inf) for own, ranked in pairs]
        above = np.mean([(own > bars[:, None]).mean(axis=1) for own in earned], 0)
        axes.step(comparison.sign * bars, above, f"C{colour}", where="post")
    metric = TRAINING_RETURN if comparison.is_by_training else comparison.criterion.metric
    name = escape_mathtext(metric) if len(comparison.envs) == 1 else "score"
    axes.set(xlabel=name, ylabel=f"share of runs {'above' if comparison.sign > 0 else 'below'} it")
    _tidy(axes)
    _add_legend(figure, comparison)
    return figure


def _tidy(axes: Axes) -> None:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _add_legend(figure: Figure, comparison: Comparison) -> None:
    names = [f" {escape_mathtext(group.name[-60:])}" for group in comparison.groups]
    lines = [figure.axes[0].plot([], f"C{colour}")[0] for colour in range(len(names))]
    figure.legend(lines, names, loc="outside lower center", ncols=min(len(names), 3), frameon=False)


def _data_uri(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
