"""Keeps `sweep.json`, `exp/best.yaml` and the console up to date while a study runs."""

import math
import time
from collections import Counter
from typing import Any

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from rlpipe.console.output import say
from rlpipe.core.disk import write_text
from rlpipe.core.files import write_json
from rlpipe.core.text import assignments, counted, score_text, score_with_interval
from rlpipe.evaluation.interval import Estimate, estimate
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tuning import lessons, notes, space
from rlpipe.tuning.confirmation import Confirmed, Scores
from rlpipe.tuning.importance import importances
from rlpipe.tuning.notes import Note
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.sampling import ranked_study
from rlpipe.tuning.search import SEEDS_DUE
from rlpipe.tuning.standings import OUT_OF_TIME, RUN_SCORES, RUN_SECONDS, UNMET, Standings
from rlpipe.tuning.task import Values

_REFRESH_SECONDS = 1.0
_INTERNAL = (RUN_SCORES, RUN_SECONDS, SEEDS_DUE, UNMET)  # of a trial's user attributes
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class Report:
    def __init__(self, plan: Plan, study: Study, folder: StudyFolder) -> None:
        self.confirmed: Confirmed | None = None
        self.cannot_write: str | None = None  # the message, if that is what stopped the sweep
        self.importances: dict[str, float] = {}
        self._lessons: dict[str, str | None] = {}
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

    def standings(self) -> Standings:
        return Standings(self._plan, self._study)

    def _best(self, standings: Standings) -> FrozenTrial | None:
        if self.confirmed:
            return standings.trials[self.confirmed.winner]
        return next(iter(standings.ranking(with_open=True)), None)

    def draw_lessons(self) -> None:
        """Works out what the finished study has learned."""
        plan, standings = self._plan, self.standings()
        study = ranked_study(standings, as_observed=True)  # in which pruned trials count too
        self.importances = importances(study)
        count = len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))
        best = self._best(standings)
        assert best
        self._lessons = {
            "mattered": lessons.what_mattered(self.importances, count, len(plan.space)),
            "moreTime": lessons.outlook(plan, standings, best),
        }

    def on_finished(self, trial: FrozenTrial) -> None:
        spec, standings = self._plan.spec, self.standings()
        best, seeds = self._best(standings), len(self._seeds(trial))
        done = sum(other.state.is_finished() for other in self._trials())
        state = _STATES[trial.state]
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
        notes = [assignments(self._public_values(trial)), trial.user_attrs.get("error")]
        if diverged := trial.user_attrs.get("diverged"):
            notes.append(f"{diverged} of {seeds} seeds diverged")
        if unscored := trial.user_attrs.get("unscored"):
            notes.append(f"{unscored} of {seeds} seeds lacked the metric, and count as worst")
        if standings.misses(trial):
            notes.append("misses gate.require")
        say(line + "; ".join(filter(None, notes)))

    def _seeds(self, trial: FrozenTrial) -> list[int]:
        seeds, scores = self._plan.spec.seed_set("tune"), trial.user_attrs.get(RUN_SCORES, [None])
        return seeds[: len(scores)] if self._plan.spec.racing else seeds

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
        plan, standings = self._plan, self.standings()
        if (best := self._best(standings)) and best.number != self._written_best:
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
            "notes": [note._asdict() for note in self._notes(best)],
            "tasks": [task.label for task in plan.tasks] if plan.spec.tasks else [],
            "learned": {"importances": self.importances, **self._lessons} if self._lessons else {},
            "best": best
            and {
                "number": best.number,
                "params": self._public_values(best),
                "tuningScore": standings.value(best),
                **self._scored(confirmed and confirmed.best),
                "clearlyBetter": self._comparison() == "better" if has_verdict else None,
                "meetsRequirements": self._meets_requirements(standings, best),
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
                    "seeds": scores.seeds,
                    **_mishaps(scores),
                }
                for number, scores in (confirmed.candidates if confirmed else {}).items()
            ],
            "trials": [self._entry(trial, standings) for trial in standings.trials],
        }
        write_json(self._folder.report, content)
        self._written = self._progress()

    def _meets_requirements(self, standings: Standings, best: FrozenTrial) -> bool | None:
        if not self._plan.has_requirements or (self.confirmed and self.confirmed.best.crashed):
            return None
        return not (self.confirmed.best.unmet if self.confirmed else standings.misses(best))

    def _notes(self, best: FrozenTrial | None) -> list[Note]:
        sign = self._plan.objective.sign
        return [
            *([notes.BY_TRAINING] if self._plan.objective.scored_by == "training" else []),
            *([Note("cannot_write", self.cannot_write)] if self.cannot_write else []),
            *(notes.of_confirmation(self.confirmed, sign) if self.confirmed else []),
            *notes.of_tuning(self._trials(), best),
        ]

    def _entry(self, trial: FrozenTrial, standings: Standings) -> dict[str, Any]:
        return {
            "number": trial.number,
            "state": _STATES.get(trial.state, "running"),
            "params": self._public_values(trial),
            "value": standings.value(trial) if trial.state.is_finished() else None,
            "seeds": self._seeds(trial),
            "scores": standings.scores(trial) if RUN_SCORES in trial.user_attrs else [],
            "rungs": trial.last_step or 0,
            **{key: x for key, x in trial.user_attrs.items() if key not in _INTERNAL},
        }

    def _scored(self, scores: Scores | None) -> dict[str, Any]:
        mean, lower, upper = _estimate(scores.by_seed) if scores else (None, None, None)
        return {
            "confirmedScore": mean,
            "lower": lower,
            "upper": upper,
            "seeds": scores.seeds if scores else [],
            "byTask": scores.by_task if scores and self._plan.spec.tasks else [],
            "scores": scores.by_seed if scores else [],
            **_mishaps(scores),
        }

    def _gain(self) -> Estimate:
        assert self.confirmed
        return self.confirmed.gain(self._plan.objective.sign)

    def _edges(self, best: FrozenTrial) -> dict[str, str]:
        edges = {key: self._plan.space[key].edge(value) for key, value in self.values(best).items()}
        return {key: edge for key, edge in edges.items() if edge}

    def rows(self) -> list[tuple[str, str]]:
        """The label and text of each row of the sweep's closing summary."""
        states = Counter(_STATES.get(trial.state, "running") for trial in self._trials())
        rows = [
            ("Trials", ", ".join(f"{count} {state}" for state, count in sorted(states.items())))
        ]
        if best := self._best(standings := self.standings()):
            rows += self._rows_of_the_best(best, standings)
        for label, key in (("Mattered", "mattered"), ("More time", "moreTime")):
            if text := self._lessons.get(key):
                rows.append((label, text))
        return rows + [("Note", note.message) for note in self._notes(best)]

    def _rows_of_the_best(self, best: FrozenTrial, standings: Standings) -> list[tuple[str, str]]:
        plan, score = self._plan, score_text(standings.value(best))
        label = "Unfit" if self._meets_requirements(standings, best) is False else "Best"
        rows = [(label, f"trial {best.number}: {assignments(self._public_values(best))}")]
        rows.append(("In tuning", f"{plan.objective.label} {score}, which luck may have raised"))
        if confirmed := self.confirmed:
            ours = score_with_interval(*_estimate(confirmed.best.by_seed))
            theirs = score_with_interval(*_estimate(confirmed.baseline.by_seed))
            rows.append(("Confirmed", f"{ours}, on {len(confirmed.best.by_seed)} fresh seeds"))
            rows.append(("Baseline", f"{theirs}, on the same"))
            for number, task in enumerate(plan.tasks if plan.tasks[1:] else ()):
                new, old = (own.by_task[number] for own in (confirmed.best, confirmed.baseline))
                text = (
                    f"{score_text(new)} against the baseline's {score_text(old)}, with {task.label}"
                )
                rows.append((f"Task {number + 1}", text))
            rows.append(("Verdict", self._verdict(confirmed)))
        values = self.values(best) if standings.trials[1:] else {}  # one trial shows no direction
        for key, wider in lessons.wider_ranges(plan, values).items():
            rows.append(("Edge", lessons.widening_advice(key, *wider)))
        return rows

    def _verdict(self, confirmed: Confirmed) -> str:
        if not confirmed.has_verdict:
            return "NONE, since runs crashed in scoring. Repeating the command tries them again"
        if confirmed.best.unmet:
            return f"NO WINNER: the best trial {notes.missed(confirmed.best)}"
        if confirmed.best.by_seed == confirmed.baseline.by_seed:
            return "NOT clearly better than the baseline: the two score the same on every seed"
        gain, comparison = self._gain(), self._comparison()
        if comparison == "worse":
            loss = score_with_interval(-gain.mean, -gain.upper, -gain.lower)
            return f"WORSE than the baseline: it loses {loss}. Keep the baseline's values"
        verdict = "Clearly better" if comparison == "better" else "NOT clearly better"
        return f"{verdict} than the baseline: it gains {score_with_interval(*gain)}"

    def _comparison(self) -> str:
        assert self.confirmed
        gain = self._gain()
        if gain.lower > 0 and not self.confirmed.best.unmet:
            return "better"
        return "worse" if gain.upper < 0 else "inconclusive"


def _mishaps(scores: Scores | None) -> dict[str, list[int]]:
    return {
        "crashedSeeds": scores.crashed if scores else [],
        "divergedSeeds": scores.diverged if scores else [],
    }


def _estimate(scores: list[float]) -> Estimate:
    return estimate(scores, 0.975)  # on each side, for a 95% interval
