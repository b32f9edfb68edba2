"""The evaluations during training, which choose the run's policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from rlpipe.core.events import EvaluationEvent
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import State
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.player import Player, returns_of
from rlpipe.store.policy_file import write_policy


@dataclass
class Evaluations:
    """Keeps the best policy so far, the latest on a tie, and a file for each of the `keep` best."""

    player: Player | None  # None if evaluation is off
    episodes: int
    folder: Path
    keep: int
    restore_policy: Callable[[State], Policy]
    beside: State  # what is stored with each policy
    best: Policy | None = None
    seen: Experience = field(default_factory=Experience)
    _ranking: list[tuple[float, int]] = field(default_factory=list)  # score and step, best first

    def score(self, policy: Policy) -> EvaluationEvent:
        """Evaluates a policy, and leaves the ranking as it is."""
        assert self.player
        played = self.player.play(policy, self.episodes)
        returns, cut_off = returns_of(played), sum(episode.cut_off for episode in played)
        self.seen = self.seen.with_returns_of(played)
        mean = fmean(returns)
        best = max(mean, self._ranking[0][0]) if self._ranking else mean
        if mean >= best:  # this is the run's policy, so far
            self.seen = self.seen._replace(chosen_by={episode.trajectory for episode in played})
        return EvaluationEvent(policy.step, mean, best, tuple(returns), cut_off)

    def score_and_rank(self, policy: Policy) -> EvaluationEvent:
        event = self.score(policy)
        if event.mean_return >= event.best_return:
            self.best = policy
        ranking = sorted([*self._ranking, (event.mean_return, policy.step)], reverse=True)
        self._ranking = ranking[: max(self.keep, 1)]

        kept = {step: self.folder / f"best-{step:09d}.npz" for _, step in ranking[: self.keep]}
        if policy.step in kept:
            write_policy(kept[policy.step], policy, **self.beside)
        for path in set(self.folder.glob("best-*.npz")) - set(kept.values()):
            path.unlink()
        return event

    def state_dict(self) -> State:
        best = self.best and self.best.state_dict()
        return {"best": best, "ranking": self._ranking, "seen": self.seen.to_state()}

    def load_state_dict(self, state: State) -> None:
        self.best = state["best"] and self.restore_policy(state["best"])
        self.seen = Experience.from_state(state["seen"])
        self._ranking = [(score, step) for score, step in state["ranking"]]
