"""Plots of a study: its history, the parameters' importances, and the score along each."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from optuna.trial import TrialState

from rlpipe.core.disk import atomic_write
from rlpipe.core.text import escape_mathtext
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.standings import Standings

_STYLES: dict[TrialState, dict[str, Any]] = {
    TrialState.COMPLETE: {"label": "complete", "color": "tab:blue", "alpha": 0.7},
    TrialState.PRUNED: {"label": "pruned, at its last rung", "color": "silver", "marker": "x"},
}


class _Point(NamedTuple):
    number: int
    state: TrialState
    params: dict[str, Any]
    value: float
    seeds: int  # that it earned in a race, and else 1


def draw(plan: Plan, standings: Standings, importances: dict[str, float], folder: Path) -> None:
    earned = {
        own.number: len(standings.scores(own)) for own in standings.trials if plan.spec.racing
    }
    trials = [
        _Point(own.number, own.state, own.params, value, earned.get(own.number, 1))
        for own in standings.trials
        if own.state in _STYLES and (value := standings.value(own)) is not None
    ]
    figures = {
        "history": _history(plan, trials),
        "importances": _importances(importances),
        "slices": _slices(plan, trials),
    }
    for name, figure in figures.items():
        with atomic_write(folder / f"{name}.png") as file:
            figure.savefig(file, format="png")


def _history(plan: Plan, trials: list[_Point]) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    _scatter(axes, [(trial.number, trial) for trial in trials])
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    running = np.maximum if plan.objective.sign > 0 else np.minimum
    best = running.accumulate(np.array([trial.value for trial in complete]))
    axes.step([t.number for t in complete], best, "tab:orange", where="post", label="best so far")
    sizes = ". A larger dot had more of them" if plan.spec.racing else ""
    axes.set(
        xlabel="trial",
        ylabel=escape_mathtext(plan.objective.label),
        title=f"Scores on the tuning seeds{sizes}",
    )
    axes.locator_params("x", integer=True)
    axes.legend()
    return figure


def _importances(shares: dict[str, float]) -> Figure:
    figure = Figure((7, 1.2 + 0.4 * max(len(shares), 2)), layout="constrained")
    axes = figure.subplots()
    axes.barh([escape_mathtext(key) for key in shares][::-1], list(shares.values())[::-1])
    title = "What mattered" if shares else "No parameter stands out from the noise"
    axes.set(xlabel="share of the differences in rank that it explains", xlim=(0, 1), title=title)
    axes.tick_params(left=False, labelleft=bool(shares))
    return figure


def _slices(plan: Plan, trials: list[_Point]) -> Figure:
    columns = min(len(plan.space), 3)
    rows = math.ceil(len(plan.space) / columns)
    figure = Figure((1 + 3.3 * columns, 3.3 * rows), layout="constrained")
    for index, (key, parameter) in enumerate(plan.space.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        points = [(trial.params[key], trial) for trial in trials if key in trial.params]
        if labels := list(parameter.labels):
            points = [(labels.index(value), trial) for value, trial in points]
            axes.set_xticks(range(len(labels)), [escape_mathtext(str(label)) for label in labels])
            axes.set_xlim(-0.5, len(labels) - 0.5)
        _scatter(axes, points)
        if parameter.low is not None and parameter.high is not None:
            axes.set_xscale("log" if parameter.log else "linear")
            axes.tick_params("x", which="minor", labelbottom=False)
            bounds = parameter.low, parameter.high
            if parameter.log and parameter.high < 100 * parameter.low:  # too few powers of ten
                axes.set_xticks(bounds, [f"{bound:g}" for bound in bounds])
            for bound in bounds:
                axes.axvline(bound, color="silver", linestyle=":")
        axes.set(
            xlabel=escape_mathtext(key),
            ylabel=escape_mathtext(plan.objective.label) if index % columns == 0 else "",
        )
    return figure


def _scatter(axes: Axes, points: list[tuple[float, _Point]]) -> None:
    for state, style in _STYLES.items():
        shown = [(x, own.value, 24 * own.seeds) for x, own in points if own.state == state]
        if shown:
            axes.scatter(*zip(*shown, strict=True), **style)
