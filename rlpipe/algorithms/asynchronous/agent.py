"""One worker of the asynchronous methods. It has one environment, and learns without replay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlpipe.agents.agent import Agent
from rlpipe.agents.protocols import Learner
from rlpipe.core.protocols import Array, Batch, Metrics, State, Transitions


class QLearner(Learner, Protocol):
    def update(self, batch: Batch, importance: Array | None, next_action: Array | None) -> Metrics:
        """Bootstraps from `next_action`, as Sarsa does, or without it from the best action."""


class Entry(NamedTuple):
    """A step that is waiting for the next update."""

    observation: Array
    action: int
    reward: float
    next_observation: Array
    discount: float
    next_action: int  # for Sarsa
    continues: bool  # whether the episode went on after it


def forward_view(window: list[Entry]) -> list[Entry]:
    """Gives each step the longest return that the window and its episode allow."""
    longest = [window[-1]]
    for entry in reversed(window[:-1]):
        if entry.continues:
            later = longest[-1]
            entry = later._replace(
                observation=entry.observation,
                action=entry.action,
                reward=entry.reward + entry.discount * later.reward,
                discount=entry.discount * later.discount,
            )
        longest.append(entry)
    return longest[::-1]


@dataclass(kw_only=True)
class OnlineAgent(Agent):
    learner: QLearner
    discount: float
    update_interval: int
    target_sync_interval: int
    sarsa: bool
    n_step: bool
    _window: list[Entry] = field(default_factory=list)
    _next_action: int | None = None  # Sarsa has learned from it already, so it must take it

    def act(self, observations: Array, steps: int, rates: Sequence[Any]) -> Array:
        self._rates = rates
        if self._next_action is None:
            return super().act(observations, steps, rates)
        if self.observation_moments:
            self.observation_moments.update(observations)
        return np.array([self._next_action])

    def _store(self, transitions: Transitions, rewards: Sequence[float], steps: int) -> None:
        if steps >= self.warmup_steps:
            seen, following = transitions.observations, transitions.next_observations
            if self.sarsa:
                self._next_action = self._choose(self.normalized(following), self._rates).item()
            discount = 0.0 if transitions.terminated[0] else self.discount
            step = seen[0], transitions.actions.item(), rewards[0], following[0]
            self._window.append(Entry(*step, discount, self._next_action or 0, continues=True))

    def learn(self, step: int) -> Sequence[Metrics]:
        window, updates = self._window, []
        if len(window) == self.update_interval:
            self.follow_schedules(step)
            updates.append(self._update(forward_view(window) if self.n_step else window))
            window.clear()
        if step > self.warmup_steps and step % self.target_sync_interval == 0:
            self.learner.sync_target()
        return updates

    def _update(self, window: list[Entry]) -> Metrics:
        observation, action, reward, following, discount, chosen, _ = zip(*window, strict=True)
        batch = Batch(
            np.array(observation),
            np.array(action, np.int64),
            np.array(reward, np.float32),
            np.array(following),
            np.array(discount, np.float32),
        )
        next_action = np.array(chosen, np.int64) if self.sarsa else None
        return self.learner.update(self._normalized_batch(batch), None, next_action)

    def _update_on_any_data(self) -> None:
        blank = np.zeros(self.features, np.float32)
        self._update([Entry(blank, 0, 0.0, blank, 0.0, 0, False)] * self.update_interval)

    def end_episode(self, env: int) -> None:
        super().end_episode(env)
        self._next_action = None
        if self._window:
            self._window[-1] = self._window[-1]._replace(continues=False)

    def state_dict(self) -> State:
        return {**super().state_dict(), "window": list(self._window), "promised": self._next_action}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._window = [Entry(*entry) for entry in state["window"]]
        self._next_action = state["promised"]
