"""Keeps `sweep.json`, `exp/best.yaml` and the console up to date while a study runs."""

import time
from collections import Counter
from typing import Any

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from rlpipe.console.output import say
from rlpipe.core.disk import write_text
from rlpipe.core.files import write_json
from rlpipe.core.text import assignments, score_text, score_with_interval
from rlpipe.evaluation.interval import Estimate, estimate
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tuning import notes, space
from rlpipe.tuning.confirmation import Confirmed, Scores
from rlpipe.tuning.notes import Note
from rlpipe.tuning.plan import Plan, Values

_REFRESH_SECONDS = 1.0
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class Report:
    def __init__(self, plan: Plan, study: Study, folder: StudyFolder) -> None:
        self.confirmed: Confirmed | None = None
        self.cannot_write: str | None = None  # the message, if that is what stopped the sweep
        self._plan = plan
        self._study = study
        self._folder = folder
        self._written: Any = None
        self._written_at = -_REFRESH_SECONDS
        self._written_best: int | None = None
        self._is_kept = False

    def _trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    def values(self, trial: FrozenTrial) -> Values:
        return space.values_of(self._plan.space, trial.params)

    def _public_values(self, trial: FrozenTrial) -> Values:
        return {key: self._plan.space[key].public(x) for key, x in self.values(trial).items()}

    def ranking(self) -> list[FrozenTrial]:
        """The complete trials, best first. Ties go to the one with fewer diverged seeds."""
        complete = [trial for trial in self._trials() if trial.state == TrialState.COMPLETE]
        sign = self._plan.objective.sign
        return sorted(
            complete, key=lambda t: (-sign * (t.value or 0), t.user_attrs.get("diverged", 0))
        )

    def _best(self) -> FrozenTrial | None:
        if self.confirmed:
            return self._trials()[self.confirmed.winner]
        return next(iter(self.ranking()), None)

    def on_finished(self, trial: FrozenTrial) -> None:
        spec, best = self._plan.spec, self._best()
        done = sum(other.state.is_finished() for other in self._trials())
        state = _STATES[trial.state]
        if trial.state == TrialState.PRUNED:
            state += f" at {trial.last_step}/{spec.rungs}"
        line = (
            f"[{done:>{len(str(spec.trials))}}/{spec.trials}] trial {trial.number:<3} {state:<14}"
        )
        line += f"{score_text(trial.value):>9}   "
        line += f"best {score_text(best.value if best else None):>9}   "
        notes = [assignments(self._public_values(trial)), trial.user_attrs.get("error")]
        if diverged := trial.user_attrs.get("diverged"):
            notes.append(f"{diverged} of {spec.seeds} seeds diverged")
        if unscored := trial.user_attrs.get("unscored"):
            notes.append(f"{unscored} of {spec.seeds} seeds lacked the metric, and count as worst")
        say(line + "; ".join(filter(None, notes)))

    def refresh(self) -> None:
        """Writes the files if the study has changed, but not so often that it slows a large one."""
        if time.monotonic() > self._written_at + _REFRESH_SECONDS:
            self._written_at = time.monotonic()
            if self._progress() != self._written:
                self.write("running")

    def _progress(self) -> list[TrialState]:
        return [trial.state for trial in self._trials()]

    def keep_until_finished(self) -> None:
        """Leaves the stored outcome standing, for a command that only goes over it again."""
        self._is_kept = True

    def write(self, status: str) -> None:
        if self._is_kept and status != "finished":
            return
        plan, best = self._plan, self._best()
        if best and best.number != self._written_best:
            title = f"Trial {best.number} of the sweep {plan.name}."
            write_text(self._folder.best, plan.variants.experiment_file(self.values(best), title))
            self._written_best = best.number
        confirmed = self.confirmed
        has_verdict = confirmed and confirmed.has_verdict
        content = {
            "formatVersion": SWEEP_VERSION,
            "status": status,
            "verdict": confirmed and self._verdict(confirmed),
            "objective": plan.objective.name,
            "metric": plan.objective.criterion.metric,
            "goal": plan.objective.criterion.goal,
            "scoredBy": plan.objective.scored_by,
            "notes": [note._asdict() for note in self._notes()],
            "best": best
            and {
                "number": best.number,
                "params": self._public_values(best),
                "tuningScore": best.value,
                **self._scored(confirmed and confirmed.best),
                "clearlyBetter": self._gain().lower > 0 if has_verdict else None,
                "againstBaseline": self._comparison() if has_verdict else None,
                "atEdge": self._edges(best),
            },
            "baseline": {
                "params": plan.baseline(),
                **self._scored(confirmed and confirmed.baseline),
            },
            "candidates": [
                {
                    "number": number,
                    "score": scores.mean,
                    "seeds": plan.spec.seed_set("choose"),
                    **_mishaps(scores),
                }
                for number, scores in (confirmed.candidates if confirmed else {}).items()
            ],
            "trials": [self._entry(trial) for trial in self._trials()],
        }
        write_json(self._folder.report, content)
        self._written = self._progress()

    def _notes(self) -> list[Note]:
        return [
            *([notes.BY_TRAINING] if self._plan.objective.scored_by == "training" else []),
            *([Note("cannot_write", self.cannot_write)] if self.cannot_write else []),
            *(notes.of_confirmation(self.confirmed) if self.confirmed else []),
            *notes.of_tuning(self._trials(), self._best()),
        ]

    def _entry(self, trial: FrozenTrial) -> dict[str, Any]:
        return {
            "number": trial.number,
            "state": _STATES.get(trial.state, "running"),
            "params": self._public_values(trial),
            "value": trial.value,
            "seeds": self._plan.spec.seed_set("tune"),
            "rungs": trial.last_step or 0,
            **trial.user_attrs,
        }

    def _scored(self, scores: Scores | None) -> dict[str, Any]:
        mean, lower, upper = _estimate(scores.by_seed) if scores else (None, None, None)
        seeds = self._plan.spec.seed_set("score") if scores else []
        return {
            "confirmedScore": mean,
            "lower": lower,
            "upper": upper,
            "seeds": seeds,
            "scores": scores.by_seed if scores else [],
            **_mishaps(scores),
        }

    def _gain(self) -> Estimate:
        """The winner's mean gain over the baseline, paired by seed, with its 95% interval."""
        assert self.confirmed
        pairs = zip(self.confirmed.best.by_seed, self.confirmed.baseline.by_seed, strict=True)
        return _estimate([self._plan.objective.sign * (ours - theirs) for ours, theirs in pairs])

    def _edges(self, best: FrozenTrial) -> dict[str, str]:
        edges = {key: self._plan.space[key].edge(value) for key, value in self.values(best).items()}
        return {key: edge for key, edge in edges.items() if edge}

    def rows(self) -> list[tuple[str, str]]:
        """The label and text of each row of the sweep's closing summary."""
        states = Counter(_STATES.get(trial.state, "running") for trial in self._trials())
        rows = [
            ("Trials", ", ".join(f"{count} {state}" for state, count in sorted(states.items())))
        ]
        if best := self._best():
            rows += self._rows_of_the_best(best)
        return rows + [("Note", note.message) for note in self._notes()]

    def _rows_of_the_best(self, best: FrozenTrial) -> list[tuple[str, str]]:
        objective = self._plan.objective.label
        rows = [("Best", f"trial {best.number}: {assignments(self._public_values(best))}")]
        rows.append(("In tuning", f"{objective} {score_text(best.value)}, which flatters it"))
        if confirmed := self.confirmed:
            ours = score_with_interval(*_estimate(confirmed.best.by_seed))
            theirs = score_with_interval(*_estimate(confirmed.baseline.by_seed))
            rows.append(("Confirmed", f"{ours}, on {len(confirmed.best.by_seed)} fresh seeds"))
            rows.append(("Baseline", f"{theirs}, on the same"))
            rows.append(("Verdict", self._verdict(confirmed)))
        for key, edge in self._edges(best).items():
            rows.append(("Edge", f"{key} is at the {edge} edge of its range. Try a wider one."))
        return rows

    def _verdict(self, confirmed: Confirmed) -> str:
        if not confirmed.has_verdict:
            return "NONE, since runs crashed in scoring. Repeating the command tries them again"
        gain, comparison = self._gain(), self._comparison()
        if comparison == "worse":
            loss = score_with_interval(-gain.mean, -gain.upper, -gain.lower)
            return f"WORSE than the baseline: it loses {loss}. Keep the baseline's values"
        verdict = "Clearly better" if comparison == "better" else "NOT clearly better"
        return f"{verdict} than the baseline: it gains {score_with_interval(*gain)}"

    def _comparison(self) -> str:
        gain = self._gain()
        return "better" if gain.lower > 0 else "worse" if gain.upper < 0 else "inconclusive"


def _mishaps(scores: Scores | None) -> dict[str, list[int]]:
    return {
        "crashedSeeds": scores.crashed if scores else [],
        "divergedSeeds": scores.diverged if scores else [],
    }


def _estimate(scores: list[float]) -> Estimate:
    return estimate(scores, 0.975)  # on each side, for a 95% interval
