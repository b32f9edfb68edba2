"""`rlpipe compare`, from the names of the groups to the comparison and its report."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from rlpipe.analysis import groups
from rlpipe.analysis.comparison import Comparison
from rlpipe.core.disk import write_text
from rlpipe.core.errors import ConfigError


def compare(
    names: Sequence[str],
    by: Sequence[str],
    metric: str,
    goal: str | None,
    report: Path | None,
    uri: str | None,
) -> Comparison:
    if len(set(names)) != len(names) or not names:
        raise ConfigError("Name each group to compare once.")
    if goal not in (None, "min", "max"):
        raise ConfigError(f"goal is min or max, and not {goal}.")
    if report and report.exists() and report.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--report: {report} exists, and is no .html file. Choose another name.")
    loaded = [groups.load(name, uri) for name in names]
    comparison = Comparison(reduce(groups.split, by, loaded), metric, goal)
    if report:
        from rlpipe.analysis.report import render  # imports Matplotlib

        try:
            write_text(report, render(comparison))
        except OSError as error:
            raise ConfigError(f"--report: cannot write {report}: {error.strerror}.") from error
    return comparison
