"""A comparison as rows of text, for the console and the report. The first row is the heading."""

from rlpipe.analysis.comparison import Comparison
from rlpipe.core.text import printable, return_text

Table = list[list[str]]


def groups(comparison: Comparison) -> Table:
    rows = [["Group", "Runs", "Diverged", "IQM", "95% interval"]]
    for own in comparison.summaries:
        figures = ["-", "-"]
        if own["iqm"] is not None:
            iqm, lower, upper = (return_text(own[key]) for key in ("iqm", "lower", "upper"))
            figures = [iqm, f"{lower} to {upper}"]
        rows.append([own["name"], str(own["runs"]), str(own["diverged"]), *figures])
    return rows


def pairs(comparison: Comparison) -> Table:
    rows = [["A", "B", "P(A beats B)", "p", "A is"]]
    too_few = ": too few seeds to tell"
    if len(comparison.pairs) > 1:
        too_few += f" with {len(comparison.pairs)} pairs. Add seeds, or compare two groups"
    for pair in comparison.pairs:
        verdict = pair["verdict"] + (too_few if pair["tooFewSeeds"] else "")
        figures = f"{pair['probabilityOfImprovement']:.2f}", f"{pair['pValue']:.2g}"
        rows.append([pair["a"], pair["b"], *figures, verdict])
    return rows


def differences(comparison: Comparison) -> Table:
    """Each key that differs, and its values in each group. It has no heading."""
    return [
        [key, *(", ".join(group.values_of(key)) for group in comparison.groups)]
        for key in comparison.differing_keys
    ]


def as_text(comparison: Comparison) -> str:
    means = "Means" if comparison.is_by_training else "Gate means"
    title = f"{means} of {comparison.subject} on {', '.join(comparison.envs)}"
    tables = [_aligned(table) for table in (groups(comparison), pairs(comparison)) if table[1:]]
    blocks = [[printable(title)], *tables, list(map(printable, comparison.notes()))]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _aligned(table: Table) -> list[str]:
    table = [list(map(printable, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
