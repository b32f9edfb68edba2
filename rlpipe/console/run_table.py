"""The table that `rlpipe runs` prints: a line for each run, under a heading for each day."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

from rlpipe.core.result import TRAINING_RETURN
from rlpipe.core.text import counted, printable
from rlpipe.store.overview import Overview

_GAP = "  "
_RIGHT_ALIGNED = ("Steps", "Score")


def run_table(runs: Sequence[Overview], root: Path, width: int) -> str:
    """The runs' folders are named from `root`, and never cut, so that they can be copied."""
    paths = [run.dir.relative_to(root) if run.dir != root else root for run in runs]
    longest = max(len(_name(path, room=0)[1]) for path in paths)
    heading, *figures = _columns(runs, width - longest)
    lines, day, above = [f"{heading}Run"], "", ""
    for run, path, own in zip(runs, paths, figures, strict=True):
        if day != (day := _day(run)):
            lines, above = [*lines, "", day], ""
        parent, name = _name(path, room=width - len(own))
        if above != (above := parent) and parent:
            lines.append(_indented(parent, len(own), width))
        if len(own + name) <= width:
            lines.append(own + name)
        else:
            lines += [own.rstrip(), _indented(name, len(own), width)]
    return "\n".join([*lines, "", _totals(runs, root)])


def _indented(text: str, column: int, width: int) -> str:
    """`text` from `column` on, or from as far right as it fits."""
    return text.rjust(min(column + len(text), width))


def _name(path: Path, room: int) -> tuple[str, str]:
    """A path as a line for its parent and an indented name, or as a name alone if that fits."""
    whole = printable(str(path))
    if len(whole) <= room or len(path.parts) < 2:
        return "", whole
    return f"{printable(str(path.parent))}/", f"  {printable(path.name)}"


def _columns(runs: Sequence[Overview], room: int) -> list[str]:
    """The heading and each run's line, up to its name. The last two columns need room to appear."""
    columns = [
        _column("Began", runs, lambda run: f"{run.began:%H:%M}" if run.began else None),
        _column("Status", runs, lambda run: run.status),
        _column("Steps", runs, _steps),
        _column("Verdict", runs, lambda run: None if run.verdict == "none" else run.verdict),
        _column("Score", runs, _score),
    ]
    if _has_other_metrics(runs) or _has_training_scores(runs):
        columns.append(_column("Metric", runs, _metric))
    columns.append(_column("Synced", runs, _synced))
    for optional in (
        _column("Agent", runs, lambda run: run.agent),
        _column("Environment", runs, lambda run: run.env and run.env.rpartition(":")[2]),
    ):
        if sum(len(column[0]) for column in (*columns, optional)) <= room:
            columns.append(optional)
    return ["".join(cells) for cells in zip(*columns, strict=True)]


def _column(
    title: str, runs: Sequence[Overview], cell: Callable[[Overview], str | None]
) -> list[str]:
    cells = [title, *(printable(cell(run) or "-") for run in runs)]
    width, align = max(map(len, cells)), str.rjust if title in _RIGHT_ALIGNED else str.ljust
    return [align(text, width) + _GAP for text in cells]


def _has_other_metrics(runs: Sequence[Overview]) -> bool:
    return any(run.metric != "return" and run.score is not None for run in runs)


def _has_training_scores(runs: Sequence[Overview]) -> bool:
    return any(run.training_score is not None for run in runs)


def _metric(run: Overview) -> str:
    return run.metric if run.training_score is None else TRAINING_RETURN


def _steps(run: Overview) -> str | None:
    if run.trials is not None:
        return counted(run.trials, "trial")
    return None if run.steps is None else f"{run.steps:,}"


def _score(run: Overview) -> str | None:
    if (score := run.training_score if run.score is None else run.score) is None:
        return None
    return f"{score:,.1f}" if 10 <= abs(score) < 1e7 else f"{score:#.3g}"


def _synced(run: Overview) -> str | None:
    if run.synced is None:
        return None
    return "off" if not run.tracked else "yes" if run.synced else "no"


def _day(run: Overview) -> str:
    if run.began is None:
        return "Date unknown"
    names = {0: "Today", 1: "Yesterday"}
    name = names.get((date.today() - run.began.date()).days, f"{run.began:%A}")
    return f"{name}, {run.began:%Y-%m-%d}"


def _totals(runs: Sequence[Overview], root: Path) -> str:
    kinds = " and ".join(counted(n, kind) for kind, n in Counter(r.kind for r in runs).items())
    statuses = Counter(run.status for run in runs).most_common()
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses)
    mean = "mean of its metric" if _has_other_metrics(runs) else "mean return"
    score = f"A run's score is the gate's {mean}"
    if _has_training_scores(runs):
        score += f", except for a {TRAINING_RETURN}: that is a script's own figure"
    return f"{kinds} in {printable(str(root))}: {counts}.\n{score}."
