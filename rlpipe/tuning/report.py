"""Keeps `sweep.json` and `exp/best.yaml` up to date while a study runs."""

import time
from typing import Any

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from rlpipe.core.disk import write_text
from rlpipe.core.files import write_json
from rlpipe.core.text import score_with_interval
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder
from rlpipe.tuning import lessons, notes, space
from rlpipe.tuning.confirmation import Confirmed, Scores
from rlpipe.tuning.importance import importances
from rlpipe.tuning.notes import Note
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.sampling import ranked_study
from rlpipe.tuning.search import SEEDS_DUE
from rlpipe.tuning.standings import RUN_SCORES, RUN_SECONDS, UNMET, Standings
from rlpipe.tuning.task import Values

_REFRESH_SECONDS = 1.0
_INTERNAL = (RUN_SCORES, RUN_SECONDS, SEEDS_DUE, UNMET)  # of a trial's user attributes
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class Report:
    def __init__(self, plan: Plan, study: Study, folder: StudyFolder) -> None:
        self.confirmed: Confirmed | None = None
        self.cannot_write: str | None = None  # the message, if that is what stopped the sweep
        self.importances: dict[str, float] = {}
        self.lessons: dict[str, str | None] = {}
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

    def public_values(self, trial: FrozenTrial) -> Values:
        """Its values without credentials, as they are stored and shown."""
        return {key: self._plan.space[key].public(x) for key, x in self.values(trial).items()}

    def standings(self) -> Standings:
        return Standings(self._plan, self._study)

    def best(self, standings: Standings) -> FrozenTrial | None:
        """The confirmed winner, or until there is one the leader in tuning."""
        if self.confirmed:
            return standings.trials[self.confirmed.winner]
        return next(iter(standings.ranking(with_open=True)), None)

    def draw_lessons(self) -> None:
        """Works out what the finished study has learned."""
        plan, standings = self._plan, self.standings()
        study = ranked_study(standings, as_observed=True)  # in which pruned trials count too
        self.importances = importances(study)
        count = len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))
        best = self.best(standings)
        assert best
        self.lessons = {
            "mattered": lessons.what_mattered(self.importances, count, len(plan.space)),
            "moreTime": lessons.outlook(plan, standings, best),
        }

    def seeds(self, trial: FrozenTrial) -> list[int]:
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
        if (best := self.best(standings)) and best.number != self._written_best:
            title = f"Trial {best.number} of the sweep {plan.name}."
            write_text(self._folder.best, plan.variants.experiment_file(self.values(best), title))
            self._written_best = best.number
        confirmed, sign = self.confirmed, plan.objective.sign
        comparison = confirmed.against_baseline(sign) if confirmed else None
        content = {
            "formatVersion": SWEEP_VERSION,
            "status": status,
            "verdict": confirmed and verdict_text(confirmed, sign),
            "objective": plan.objective.name,
            "metric": plan.objective.criterion.metric,
            "goal": plan.objective.criterion.goal,
            "scoredBy": plan.objective.scored_by,
            "notes": [note._asdict() for note in self.notes(best)],
            "tasks": [task.label for task in plan.tasks] if plan.spec.tasks else [],
            "learned": {"importances": self.importances, **self.lessons} if self.lessons else {},
            "best": best
            and {
                "number": best.number,
                "params": self.public_values(best),
                "tuningScore": standings.value(best),
                **self._scored(confirmed and confirmed.best),
                "clearlyBetter": comparison == "better" if comparison else None,
                "meetsRequirements": self.meets_requirements(standings, best),
                "againstBaseline": comparison,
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

    def meets_requirements(self, standings: Standings, best: FrozenTrial) -> bool | None:
        if not self._plan.has_requirements or (self.confirmed and self.confirmed.best.crashed):
            return None
        return not (self.confirmed.best.unmet if self.confirmed else standings.misses(best))

    def notes(self, best: FrozenTrial | None) -> list[Note]:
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
            "state": state_of(trial),
            "params": self.public_values(trial),
            "value": standings.value(trial) if trial.state.is_finished() else None,
            "seeds": self.seeds(trial),
            "scores": standings.scores(trial) if RUN_SCORES in trial.user_attrs else [],
            "rungs": trial.last_step or 0,
            **{key: x for key, x in trial.user_attrs.items() if key not in _INTERNAL},
        }

    def _scored(self, scores: Scores | None) -> dict[str, Any]:
        mean, lower, upper = scores.interval if scores else (None, None, None)
        return {
            "confirmedScore": mean,
            "lower": lower,
            "upper": upper,
            "seeds": scores.seeds if scores else [],
            "byTask": scores.by_task if scores and self._plan.spec.tasks else [],
            "scores": scores.by_seed if scores else [],
            **_mishaps(scores),
        }

    def _edges(self, best: FrozenTrial) -> dict[str, str]:
        edges = {key: self._plan.space[key].edge(value) for key, value in self.values(best).items()}
        return {key: edge for key, edge in edges.items() if edge}


def state_of(trial: FrozenTrial) -> str:
    return _STATES.get(trial.state, "running")


def verdict_text(confirmed: Confirmed, sign: int) -> str:
    if not confirmed.has_verdict:
        return "NONE, since runs crashed in scoring. Repeating the command tries them again"
    if confirmed.best.unmet:
        return f"NO WINNER: the best trial {notes.missed(confirmed.best)}"
    if confirmed.best.by_seed == confirmed.baseline.by_seed:
        return "NOT clearly better than the baseline: the two score the same on every seed"
    gain, comparison = confirmed.gain(sign), confirmed.against_baseline(sign)
    if comparison == "worse":
        loss = score_with_interval(-gain.mean, -gain.upper, -gain.lower)
        return f"WORSE than the baseline: it loses {loss}. Keep the baseline's values"
    verdict = "Clearly better" if comparison == "better" else "NOT clearly better"
    return f"{verdict} than the baseline: it gains {score_with_interval(*gain)}"


def _mishaps(scores: Scores | None) -> dict[str, list[int]]:
    return {
        "crashedSeeds": scores.crashed if scores else [],
        "divergedSeeds": scores.diverged if scores else [],
    }
