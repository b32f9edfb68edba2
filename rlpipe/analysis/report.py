"""Renders a comparison as one self-contained HTML page."""

import base64
import io
import textwrap
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlpipe.analysis import statistics, tables
from rlpipe.analysis.comparison import Comparison
from rlpipe.analysis.groups import Run
from rlpipe.core.protocols import Array
from rlpipe.core.result import TRAINING_RETURN
from rlpipe.core.text import escape_mathtext

_POINTS = 60
_CURVE_RESAMPLES = 500
_WIDE, _NARROW = (9, 3.4), (3.9, 3.2)  # inches. Shrinking the wide one would shrink its text
_COLOURS = list(TABLEAU_COLORS.values())
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2))  # in widths of the line


class Line(NamedTuple):
    """How a group is drawn. Dashes keep curves apart where they overlap, or colours repeat."""

    colour: Any
    dashes: tuple[float, ...]

    @classmethod
    def of(cls, group: int) -> "Line":
        lap, colour = divmod(group, len(_COLOURS))
        return cls(_COLOURS[colour], _DASHES[(group + lap) % len(_DASHES)])

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.colour, "dashes": self.dashes, "linewidth": 1.8}


def render(comparison: Comparison) -> str:
    """The page as HTML. Groups' names are in its text, where they can wrap."""
    source = files("rlpipe.analysis").joinpath("report.html").read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(source, autoescape=True)
    return template.render(
        envs=comparison.envs,
        subject=comparison.subject,
        is_by_training=comparison.is_by_training,
        lines={group.name: Line.of(index) for index, group in enumerate(comparison.groups)},
        groups=tables.groups(comparison),
        pairs=tables.pairs(comparison),
        differences=tables.differences(comparison),
        notes=comparison.notes(),
        curves={env: _pictures(_curves(comparison, env)) for env in comparison.envs},
        profiles=_pictures(_performance_profiles(comparison)),
    )


def _curves(comparison: Comparison, env: str) -> Figure:
    criterion = comparison.criterion
    key = criterion.metric if criterion.is_return else f"info/{criterion.metric}"
    labels = {f"eval/{key}": "evaluation", f"episode/{key}": "training"}
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    runs = [[run for run in group.runs if run.env == env] for group in comparison.groups]
    for metric, label in labels.items():  # use the first with enough points for a line
        curves = [[(r, np.array(c)) for r in own if (c := r.series(metric))] for own in runs]
        axes.set(xlabel="environment steps", ylabel=_label(f"{label} {criterion.metric}"))
        if all(any(len(curve) > 1 for _, curve in own) for own in curves):
            break
    points = (value for own in curves for _, curve in own for value in curve[:, 1])
    worst = min(points, key=criterion.merit, default=0)
    for index, own in enumerate(curves):
        if own:
            first, last = min(c[0, 0] for _, c in own), max(c[-1, 0] for _, c in own)
            steps, line = np.linspace(first, last, _POINTS), Line.of(index)
            values = np.array([_at(steps, run, curve, worst) for run, curve in own]).T
            band = statistics.iqm_interval([values], _CURVE_RESAMPLES)
            marker = "." if first == last else ""
            axes.plot(steps, statistics.iqm(values), marker=marker, **line.style)
            axes.fill_between(steps, *band, color=line.colour, alpha=0.18, linewidth=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _tidy(axes)
    return figure


def _at(steps: Array, run: Run, curve: Array, worst: float) -> Array:
    """A run's curve at `steps`. One that diverged did not stay as good as it last was."""
    after = worst if run.status == "diverged" else None
    return np.asarray(np.interp(steps, curve[:, 0], curve[:, 1], right=after))


def _performance_profiles(comparison: Comparison) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    everything = np.concatenate([own for group in comparison.groups for own in group.scores])
    margin = np.ptp(everything) / 20 or 1
    bars = np.unique([everything.min() - margin, *everything, everything.max() + margin])
    for index, group in enumerate(comparison.groups):
        pairs = zip(group.scores, group.ranked, strict=True)
        earned = [np.where(np.isfinite(ranked), own, -np.inf) for own, ranked in pairs]
        above = np.mean([(own > bars[:, None]).mean(axis=1) for own in earned], 0)
        axes.step(comparison.sign * bars, above, where="post", **Line.of(index).style)
    metric = TRAINING_RETURN if comparison.is_by_training else comparison.criterion.metric
    name = _label(metric) if len(comparison.envs) == 1 else "score"
    axes.set(xlabel=name, ylabel=f"share of runs {'above' if comparison.sign > 0 else 'below'} it")
    _tidy(axes)
    return figure


def _tidy(axes: Axes) -> None:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _label(text: str) -> str:
    return "\n".join(map(escape_mathtext, textwrap.wrap(text, 30)))


def _pictures(figure: Figure) -> dict[str, str]:
    """The figure for a wide screen and for a narrow one, each as a data URI."""
    uris = {}
    for name, size in (("wide", _WIDE), ("narrow", _NARROW)):
        figure.set_size_inches(size)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
        uris[name] = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    return uris
