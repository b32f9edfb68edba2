"""Drives an agent through its environments, which all take one step in a tick."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from rlpipe.agents.agent import Agent
from rlpipe.core.protocols import Array, Stateful, Transitions
from rlpipe.core.schedules import multiples
from rlpipe.core.trainer import QuietSteps, Step
from rlpipe.envs.collector import Episode


class Collects(Stateful, Protocol):
    """The environments of one agent: separate ones, or a vectorised one."""

    observations: Array  # to act on next

    @property
    def exact(self) -> bool:
        """False for good, once a resumed run could not get back to where it was."""

    def begin_episodes(self, envs: Sequence[int]) -> None:
        """Begins the first episode of all, or the next of those that the latest step ended."""

    def step(self, actions: Array) -> Transitions: ...

    def episode(self, env: int) -> Episode:
        """That environment's episode so far."""


class Lockstep:
    def __init__(self, agent: Agent, collector: Collects) -> None:
        self.agent = agent
        self._collector = collector
        self._record_interval = 1

    @property
    def exact(self) -> bool:
        return self._collector.exact

    def parts(self) -> dict[str, Stateful]:
        return {"agent": self.agent, "collector": self._collector}

    def begin(self, restored: bool, record_interval: int = 1) -> None:
        self._record_interval = record_interval
        if not restored:
            self._collector.begin_episodes(range(self.agent.envs))
            return
        for env in range(self.agent.envs):
            if not self._collector.episode(env).steps:  # it may be new, in place of a lost one
                self.agent.end_episode(env)

    def tick(self, steps: int, episodes: int, until: object = None) -> Iterator[Step | QuietSteps]:
        agent, collector = self.agent, self._collector
        rates = agent.exploration_rates(steps, episodes)
        transitions = collector.step(agent.act(collector.observations, steps, rates))
        agent.store(transitions, steps)
        if agent.envs == 1:
            yield self._learn_and_tell(transitions, 0, steps + 1, rates)
        else:
            yield from self._learn_and_tell_many(transitions, steps, rates)
        if transitions.ended:
            collector.begin_episodes(transitions.ended)

    def _learn_and_tell(
        self, transitions: Transitions, env: int, step: int, rates: Sequence[Any]
    ) -> Step:
        episode, total, totals = self._collector.episode(env), None, None
        terminated = transitions.terminated[env]
        if terminated or transitions.truncated[env]:
            total = episode.total_reward
            totals = episode.tally.totals() if episode.tally else None
        return Step(
            episode.steps,
            transitions.env_actions[env],
            transitions.rewards[env],
            transitions.infos[env],
            terminated,
            total,
            self.agent.learn(step),
            rates[env],
            episode.start,
            episode.added_by_wrappers,
            totals,
        )

    def _learn_and_tell_many(
        self, transitions: Transitions, steps: int, rates: Sequence[Any]
    ) -> Iterator[Step | QuietSteps]:
        """Only a step at which something happens is told by itself, so the others cost nothing."""
        moved, idle, first = transitions.moved, transitions.idle, steps + 1
        numbers = range(first, first + len(moved))
        eventful = {
            first,  # which gets what the environments have just given to `rlpipe.log`
            *(first + env - bisect(idle, env) for env in transitions.ended),
            *self.agent.steps_to_learn_at(numbers),
            *multiples(self._record_interval, numbers),
        }
        rewards, explored = transitions.rewards, () if rates[0] is None else rates
        if idle:
            rewards = [rewards[env] for env in moved]
            explored = explored and [explored[env] for env in moved]
        ordered = sorted(eventful)
        for step, following in zip(ordered, [*ordered[1:], numbers.stop], strict=True):
            yield self._learn_and_tell(transitions, moved[step - first], step, rates)
            if following > step + 1:
                quiet = slice(step + 1 - first, following - first)
                yield QuietSteps(rewards[quiet], explored[quiet])
