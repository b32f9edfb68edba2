"""How far a run has come, and what is due because of it."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

import numpy as np

from rlpipe.core import clock
from rlpipe.core.events import EpisodeEvent
from rlpipe.core.protocols import Metrics, State

RECENT_EPISODES = 100
MOST_FINGERPRINTS = 20_000  # of episodes, so that checkpoints stay small
Ranges: TypeAlias = dict[str, list[float]]  # each task metric's lowest and highest finite value


def lowest(*returns: float | None) -> float | None:
    """The lowest of these returns, leaving out each None."""
    return min((value for value in returns if value is not None), default=None)


def widened(ranges: Ranges, values: Iterable[tuple[str, float]]) -> Ranges:
    """The ranges, widened to hold each named value."""
    wider = dict(ranges)
    for name, value in values:
        if math.isfinite(value):
            known = *wider.get(name, ()), value
            wider[name] = [min(known), max(known)]
    return wider


class Progress:
    """The counts of a run, and the return and length of each training episode."""

    _PLAIN = (
        "steps",
        "updates",
        "loss_sum",
        "episode_updates",
        "episode_loss_sum",
        "worst_own_return",
        "metric_ranges",
    )

    def __init__(self) -> None:
        self.steps = 0
        self.updates = self.episode_updates = 0
        self.loss_sum = self.episode_loss_sum = 0.0
        self.returns = array("d")  # not lists, which each checkpoint would have to convert
        self.lengths = array("q")
        self.starts: set[int] = set()  # the fingerprints of the episodes' first observations
        self.worst_own_return: float | None = None  # from beneath the wrappers
        self.metric_ranges: Ranges = {}
        self.start_clock()

    def start_clock(self) -> None:
        self._started = clock.now()

    @property
    def elapsed(self) -> float:
        """Seconds of training, summed over all the commands that trained this run."""
        return clock.now() - self._started

    def add_updates(self, count: int, loss_sum: float) -> None:
        self.updates += count
        self.episode_updates += count
        self.loss_sum += loss_sum
        self.episode_loss_sum += loss_sum

    def remember(self, start: int | None, own_return: float) -> None:
        """Keeps what the gate needs to know of a finished episode."""
        if start is not None and len(self.starts) < MOST_FINGERPRINTS:
            self.starts.add(start)
        self.worst_own_return = lowest(self.worst_own_return, own_return)

    def end_episode(
        self, total_reward: float, steps: int, terminated: bool, metrics: Metrics
    ) -> EpisodeEvent:
        self.metric_ranges = widened(self.metric_ranges, metrics.items())
        self.returns.append(total_reward)
        if steps:  # 0 is an unknown length, as a script's episodes have
            self.lengths.append(steps)
        loss = self.episode_loss_sum / self.episode_updates if self.episode_updates else None
        self.episode_updates, self.episode_loss_sum = 0, 0.0
        return EpisodeEvent(
            episode=len(self.returns),
            total_steps=self.steps,
            total_reward=total_reward,
            steps=steps,
            average_loss=loss,
            terminated=terminated,
            average_reward_recent=fmean(self.returns[-RECENT_EPISODES:]),
            elapsed=self.elapsed,
            metrics=metrics,
        )

    def mean_return(self, last: int = 0) -> float | None:
        """The mean return of the `last` episodes, or by default of all."""
        return fmean(self.returns[-last:]) if self.returns else None

    def state_dict(self) -> State:
        plain = {name: getattr(self, name) for name in self._PLAIN}
        episodes = {"returns": np.array(self.returns), "lengths": np.array(self.lengths, np.int64)}
        starts = np.array(sorted(self.starts), np.uint32)
        return {**plain, **episodes, "starts": starts, "elapsed": self.elapsed}

    def load_state_dict(self, state: State) -> None:
        for name in self._PLAIN:
            setattr(self, name, state.get(name, getattr(self, name)))  # older runs lack some
        self.returns, self.lengths = array("d", state["returns"]), array("q", state["lengths"])
        self.starts = set(state["starts"].tolist())
        self._started = clock.now() - state["elapsed"]


@dataclass(frozen=True)
class Budget:
    """Counts to train up to. The first one that is reached spends it, and None is no limit."""

    steps: int | None
    episodes: int | None

    def is_spent(self, steps: int, episodes: int) -> bool:
        return (self.steps is not None and steps >= self.steps) or (
            self.episodes is not None and episodes >= self.episodes
        )

    def within(self, other: "Budget") -> "Budget":
        """The budget that is spent as soon as either this or `other` is."""
        pairs = (self.steps, other.steps), (self.episodes, other.episodes)
        return Budget(*(min(filter(None, pair), default=None) for pair in pairs))


class Cadence:
    """Says when a duty is due: at each multiple of `every` steps or episodes, or never for 0."""

    def __init__(self, every: int, unit: str) -> None:
        self.every = every
        self._unit = unit
        self.done_at = {"step": 0, "episode": 0}

    def is_due(self, progress: Progress) -> bool:
        if not self.every:
            return False
        position = progress.steps if self._unit == "step" else len(progress.returns)
        return position // self.every > self.done_at[self._unit] // self.every

    @property
    def next_due(self) -> Budget:
        at = (self.done_at[self._unit] // self.every + 1) * self.every if self.every else None
        return Budget(at, None) if self._unit == "step" else Budget(None, at)

    def mark_done(self, progress: Progress) -> None:
        self.done_at = {"step": progress.steps, "episode": len(progress.returns)}
