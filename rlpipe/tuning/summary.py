"""What a sweep prints: its opening, a line for each trial, and its closing summary."""

import math
import shlex
from collections import Counter
from importlib.util import find_spec

from optuna.trial import FrozenTrial, TrialState

from rlpipe.console.summary import row
from rlpipe.core.secrets import HIDDEN, scrub_message
from rlpipe.core.text import assignments, counted, score_text, score_with_interval
from rlpipe.core.trees import flatten
from rlpipe.store.study_folder import StudyFolder
from rlpipe.tracking.addresses import how_to_open, read_link
from rlpipe.tuning import lessons, standard
from rlpipe.tuning.confirmation import Confirmed
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.report import Report, state_of, verdict_text
from rlpipe.tuning.standings import OUT_OF_TIME, Standings
from rlpipe.tuning.study import storage_name

Rows = list[tuple[str, str]]  # each one's label and text


def opening(plan: Plan, folder: StudyFolder, workers: int) -> str:
    spec, limit = plan.spec, plan.spec.trial_limit
    trials = counted(int(limit), "trial") if limit < math.inf else "trials"
    seeds = ("up to " if spec.racing else "") + counted(spec.seeds, "seed")
    within = f" within {spec.max_seconds:g} s" if spec.max_seconds else ""
    lines = [
        f"Sweeping {plan.name} in {folder.path}: {trials} of {seeds}{within}, {workers} at a time, "
        f"for {plan.score_label}{', lowest first' if plan.objective.sign < 0 else ''}."
    ]
    if plan.is_standard:
        lines.append(f"Its space, which is also in {folder.sweep_file}:")
        lines += standard.describe(plan.space)
    return "\n".join(lines)


def trial_line(plan: Plan, report: Report, trial: FrozenTrial) -> str:
    """The line for a trial that has just ended."""
    spec, standings = plan.spec, report.standings()
    best, seeds = report.best(standings), len(report.seeds(trial))
    done = sum(other.state.is_finished() for other in standings.trials)
    state = state_of(trial)
    if OUT_OF_TIME in trial.user_attrs:
        state = "out of time"
    elif trial.state == TrialState.PRUNED:
        state += f" at {trial.last_step}/{spec.rungs}"
    elif trial.state == TrialState.COMPLETE and spec.racing:
        state = f"on {counted(seeds, 'seed')}"
    limit = spec.trial_limit
    count = f"{done:>{len(str(limit))}}/{limit}" if limit < math.inf else f"{done:>3}"
    line = f"[{count}] trial {trial.number:<3} {state:<14}"
    line += f"{score_text(standings.value(trial)):>9}   "
    line += f"best {score_text(standings.value(best) if best else None):>9}   "
    notes = [assignments(report.public_values(trial)), trial.user_attrs.get("error")]
    if diverged := trial.user_attrs.get("diverged"):
        notes.append(f"{diverged} of {seeds} seeds diverged")
    if unscored := trial.user_attrs.get("unscored"):
        notes.append(f"{unscored} of {seeds} seeds lacked the metric, and count as worst")
    if standings.misses(trial):
        notes.append("misses gate.require")
    return line + "; ".join(filter(None, notes))


def closing(plan: Plan, folder: StudyFolder, report: Report, status: str, problem: object) -> str:
    rows = _findings(plan, report)
    if status == "finished":
        rows.append(("Train it", _command_to_train(plan, folder)))
    elif status == "interrupted" or report.cannot_write:
        rows.append(("Continue", f"python -m {shlex.join(map(scrub_message, plan.command))}"))
    needs = "" if find_spec("optuna_dashboard") else "  # needs the dashboard extra"
    rows.append(("Study", f"optuna-dashboard {shlex.quote(storage_name(plan, folder))}{needs}"))
    if plan.base.config.tracking.enabled and (link := read_link(folder)):
        rows.append(("MLflow", how_to_open(link)))
    title = f"Interrupted: {problem}." if status == "interrupted" else f"{status.capitalize()}."
    return "\n".join([title, *(row(label, text) for label, text in rows)])


def _command_to_train(plan: Plan, folder: StudyFolder) -> str:
    words = ["python -m rlpipe train --config-dir", shlex.quote(str(folder.path)), "+exp=best"]
    words += ["--trust-code"] if plan.trust_code else []
    words += [f"{key}=SECRET" for key, x in flatten(plan.base.public).items() if x == HIDDEN]
    return " ".join(words)


def _findings(plan: Plan, report: Report) -> Rows:
    standings = report.standings()
    states = sorted(Counter(map(state_of, standings.trials)).items())
    rows = [("Trials", ", ".join(f"{count} {state}" for state, count in states))]
    if best := report.best(standings):
        rows += _best_trial(plan, report, best, standings)
    for label, key in (("Mattered", "mattered"), ("More time", "moreTime")):
        if text := report.lessons.get(key):
            rows.append((label, text))
    return rows + [("Note", note.message) for note in report.notes(best)]


def _best_trial(plan: Plan, report: Report, best: FrozenTrial, standings: Standings) -> Rows:
    score = score_text(standings.value(best))
    label = "Unfit" if report.meets_requirements(standings, best) is False else "Best"
    rows = [
        (label, f"trial {best.number}: {assignments(report.public_values(best))}"),
        ("In tuning", f"{plan.objective.label} {score}, which luck may have raised"),
    ]
    if report.confirmed:
        rows += _confirmation(plan, report.confirmed)
    if len(standings.trials) > 1:  # one trial shows no direction
        for key, wider in lessons.wider_ranges(plan, report.values(best)).items():
            rows.append(("Edge", lessons.widening_advice(key, *wider)))
    return rows


def _confirmation(plan: Plan, confirmed: Confirmed) -> Rows:
    best, baseline = confirmed.best, confirmed.baseline
    rows = [
        ("Confirmed", f"{score_with_interval(*best.interval)}, on {len(best.seeds)} fresh seeds"),
        ("Baseline", f"{score_with_interval(*baseline.interval)}, on the same"),
    ]
    for number, task in enumerate(plan.tasks if len(plan.tasks) > 1 else ()):
        new, old = score_text(best.by_task[number]), score_text(baseline.by_task[number])
        text = f"{new} against the baseline's {old}, with {task.label}"
        rows.append((f"Task {number + 1}", text))
    return [*rows, ("Verdict", verdict_text(confirmed, plan.objective.sign))]
