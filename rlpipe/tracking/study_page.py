"""The words on a sweep's page in MLflow, from its `sweep.json`."""

from collections import Counter
from typing import Any

from rlpipe.console.summary import numbered
from rlpipe.core.text import assignments, score_text, score_with_interval


def outcome_rows(report: dict[str, Any]) -> dict[str, str]:
    """The outcome, and the winner or the best trial so far. The UI folds later rows away."""
    best = report["best"]
    states = Counter(trial["state"] for trial in report["trials"])
    rows = {"Outcome": report.get("verdict") or report["status"].capitalize()}
    if best:
        label = "Winner" if has_winner(report) else "Best so far"
        rows[label] = f"trial {best['number']}: {assignments(best['params'])}"
    if best and best["confirmedScore"] is not None:
        rows["Confirmed"] = f"{_confirmed(best)}, on {len(best['seeds'])} fresh seeds"
        rows["Baseline"] = f"{_confirmed(report['baseline'])}, on the same"
    elif best:
        rows["In tuning"] = f"{score_text(best['tuningScore'])}, which flatters it. Not confirmed"
    if states:
        rows["Trials"] = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    return rows | numbered("Note", [note["message"] for note in report.get("notes", ())])


def has_winner(report: dict[str, Any]) -> bool:
    best = report["best"]
    return report["status"] == "finished" and best.get("meetsRequirements") is not False


def short_values(params: dict[str, Any]) -> str:
    """A trial's values for a table: rounded, and with only the last part of a key if that tells."""
    last_parts = {key: key.rpartition(".")[2] for key in params}
    uses = Counter(last_parts.values())
    return assignments(
        {last if uses[last] == 1 else key: params[key] for key, last in last_parts.items()}
    )


def _confirmed(scored: dict[str, Any]) -> str:
    return score_with_interval(scored["confirmedScore"], scored["lower"], scored["upper"])
