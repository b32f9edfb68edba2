"""The evaluations during training, which choose the run's policy."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from rlpipe.core.disk import delete
from rlpipe.core.errors import ConfigError
from rlpipe.core.events import EvaluationEvent
from rlpipe.core.metric_names import NameLimit, list_names
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import State
from rlpipe.core.result import Note
from rlpipe.evaluation.criterion import Criterion
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.player import Player, metrics_of, returns_of
from rlpipe.store.policy_file import write_policy

UNSCORED = "unscored_evaluations"  # a note's code

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Evaluations:
    """Keeps the best policy so far, the latest on a tie, and a file for each of the `keep` best."""

    player: Player | None  # None if evaluation is off
    episodes: int
    criterion: Criterion
    names: NameLimit  # of task metrics
    folder: Path
    keep: int
    restore_policy: Callable[[State], Policy]
    beside: State  # what is stored with each policy
    best: Policy | None = None
    seen: Experience = field(default_factory=Experience)
    _ranking: list[tuple[float, int]] = field(default_factory=list)  # merit and step, best first
    _best_return: float = -math.inf
    _unscored: set[int] = field(default_factory=set)  # the steps of those without a finite score

    def score(self, policy: Policy) -> EvaluationEvent:
        """Evaluates a policy, and leaves the ranking as it is."""
        assert self.player
        played, criterion = self.player.play(policy, self.episodes), self.criterion
        returns, values = returns_of(played), metrics_of(played, self.names)
        if not self._ranking:
            self._look_for_typos(values.keys())
        self.seen = self.seen.with_returns_of(played).with_metrics(values)
        score = _mean([criterion.value(e.total_reward, e.metrics) for e in played])
        if not math.isfinite(score):
            self._unscored.add(policy.step)
        best_score = score
        if self.is_best(score):  # this is the run's policy, so far
            self.seen = self.seen._replace(chosen_by={episode.trajectory for episode in played})
        else:
            best_score = criterion.sign * self._ranking[0][0]
        return EvaluationEvent(
            total_steps=policy.step,
            mean_return=fmean(returns),
            best_return=max(fmean(returns), self._best_return),
            returns=tuple(returns),
            cut_off=sum(episode.cut_off for episode in played),
            metrics={name: _mean(own) for name, own in values.items()},
            score=score,
            best_score=best_score,
        )

    def is_best(self, score: float) -> bool:
        return not self._ranking or self.criterion.merit(score) >= self._ranking[0][0]

    def score_and_rank(self, policy: Policy) -> EvaluationEvent:
        event, is_storable = self.score(policy), bool(policy.state_dict())
        if self.is_best(event.score) and is_storable:  # or training could still change it
            self.best = policy
        self._best_return, merit = event.best_return, self.criterion.merit(event.score)
        ranking = sorted([*self._ranking, (merit, policy.step)], reverse=True)
        self._ranking = ranking[: max(self.keep, 1)]

        kept = {step: self.folder / f"best-{step:09d}.npz" for _, step in ranking[: self.keep]}
        if policy.step in kept and is_storable:
            write_policy(kept[policy.step], policy, **self.beside)
        for path in set(self.folder.glob("best-*.npz")) - set(kept.values()):
            delete(path)
        return event

    def _look_for_typos(self, came: Collection[str]) -> None:
        """Warns of metrics that the first evaluation lacks, before a typo costs hours."""
        assert self.player
        if absent := sorted({*self.player.arena.metrics.wanted} - {*came}):
            log.warning(
                "The first evaluation has no %s, which the config names as a metric. %s",
                " or ".join(absent),
                list_names(came),
            )

    def refuse_a_metric_that_never_came(self) -> None:
        metric, came = self.criterion.metric, self.seen.metric_ranges
        if self._unscored and metric not in came:
            raise ConfigError(
                f"eval.metric: no evaluation had a finite {metric}, so it could choose no policy. "
                f"{list_names(came)} Correct it, and use another run.dir."
            )

    def notes(self) -> list[Note]:
        if not self._unscored:
            return []
        text = (
            f"In {len(self._unscored)} evaluations, an episode lacked {self.criterion.metric} or "
            "had no finite value for it. They ranked last when the policy was chosen."
        )
        return [Note(UNSCORED, text)]

    def state_dict(self) -> State:
        return {
            "best": self.best and self.best.state_dict(),
            "ranking": self._ranking,
            "seen": self.seen.to_state(),
            "best_return": self._best_return,
            "unscored": sorted(self._unscored),
        }

    def load_state_dict(self, state: State) -> None:
        self.best = state["best"] and self.restore_policy(state["best"])
        self.seen = Experience.from_state(state["seen"])
        self._ranking = [(merit, step) for merit, step in state["ranking"]]
        # Older runs lack these, and were ranked by their returns.
        self._best_return = state.get("best_return", max(self._ranking, default=[-math.inf])[0])
        self._unscored = set(state.get("unscored", ()))


def _mean(values: Sequence[float]) -> float:
    try:
        return fmean(values)
    except (OverflowError, ValueError):  # infinities of both signs, for one
        return math.nan
