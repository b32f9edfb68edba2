"""Trains through stages of `env.kwargs`: up when recent returns are good, back on a collapse."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import gymnasium as gym

from rlpipe.core.protocols import Metrics, State
from rlpipe.envs.make import Env
from rlpipe.extensions.base import Saved

_GOOD = 0.8  # of the way from a stage's worst return to its best


class Curriculum(Saved):
    SAVED = ("stage", "_reached", "_played", "_recent", "_ranges", "_earned", "_moves", "episodes")

    def __init__(
        self,
        stages: int,
        promote_at: Sequence[float] | None,
        window: int,
        collapse: float,
        longest: int | None = None,
    ) -> None:
        """`longest` is the number of episodes after which a stage is left, however it goes."""
        self._longest, self._played = longest, 0
        self._promote_at, self._window, self._collapse = promote_at, window, collapse
        self.stage = self._reached = 0
        self._recent: list[float] = []
        self._ranges = [[math.inf, -math.inf] for _ in range(stages)]  # of each stage's returns
        self._earned = [0.0] * stages  # the mean with which each stage was entered
        self._moves = {"up": 0, "back": 0}
        self.episodes: dict[str, tuple[int | None, int]] = {}  # each environment's seed and stage

    def observe(self, stage: int, total: float) -> None:
        if stage != self.stage:  # begun before the last move
            return
        worst, best = self._ranges[stage] = [
            min(self._ranges[stage][0], total),
            max(self._ranges[stage][1], total),
        ]
        self._recent = [*self._recent, total][-self._window :]
        self._played += 1
        if len(self._recent) < self._window:
            return
        mean, lowest = fmean(self._recent), min(low for low, _ in self._ranges)
        if stage + 1 < len(self._ranges):
            bar = worst + _GOOD * (best - worst) if best > min(lowest, 0) else math.inf
            if (
                mean >= (self._promote_at[stage] if self._promote_at else bar)
                or self._played == self._longest
            ):
                self._earned[stage + 1] = mean
                self._move("up", stage + 1)
                return
        if stage and mean < lowest + self._collapse * (self._earned[stage] - lowest):
            self._move("back", stage - 1)

    def _move(self, way: str, stage: int) -> None:
        self._moves[way] += 1
        self._played = 0
        self.stage, self._reached, self._recent = stage, max(self._reached, stage), []

    def gauges(self) -> Metrics:
        return {"curriculum_stage": self.stage}

    def report(self) -> State:
        return {
            "curriculum_stage_reached": self._reached,
            "curriculum_adjustments": sum(self._moves.values()),
            "curriculum_backtracks": self._moves["back"],
        }


class Staged(gym.Env[Any, Any]):
    """An environment that plays each episode in the stage that is current when it begins."""

    def __init__(self, stages: list[Env], curriculum: Curriculum, index: int) -> None:
        self.observation_space = stages[0].observation_space
        self.action_space = stages[0].action_space
        self._stages, self._curriculum, self._key = stages, curriculum, str(index)
        self._stage = 0

    def has_wrapper_attr(self, name: str) -> bool:
        return self._stages[self._stage].has_wrapper_attr(name)

    def get_wrapper_attr(self, name: str) -> Any:
        return self._stages[self._stage].get_wrapper_attr(name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # The same seed again is a resumed run, replaying the episode that was in progress.
        last_seed, stage = self._curriculum.episodes.get(self._key, (None, 0))
        self._stage, self._total = stage if seed == last_seed else self._curriculum.stage, 0.0
        self._curriculum.episodes[self._key] = seed, self._stage
        return self._stages[self._stage].reset(seed=seed)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = _, reward, terminated, truncated, _ = self._stages[self._stage].step(action)
        self._total += float(reward)
        if terminated or truncated:
            self._curriculum.observe(self._stage, self._total)
        return outcome
