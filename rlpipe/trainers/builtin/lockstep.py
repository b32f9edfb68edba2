"""Drives an agent through its environments, which all take one step in a tick."""

from collections.abc import Iterator

from rlpipe.agents.agent import Agent
from rlpipe.core.protocols import Stateful
from rlpipe.core.trainer import Step
from rlpipe.envs.collector import Collector


class Lockstep:
    def __init__(self, agent: Agent, collector: Collector) -> None:
        self.agent = agent
        self._collector = collector

    @property
    def exact(self) -> bool:
        return self._collector.exact

    def parts(self) -> dict[str, Stateful]:
        return {"agent": self.agent, "collector": self._collector}

    def begin(self, restored: bool) -> None:
        if not restored:
            self._collector.begin_episodes(range(self.agent.envs))
            return
        for env, episode in enumerate(self._collector.episodes):
            if not episode.actions:  # it may have begun anew because it could not be replayed
                self.agent.end_episode(env)

    def tick(self, steps: int, episodes: int, until: object = None) -> Iterator[Step]:
        agent, collector, ended = self.agent, self._collector, []
        rates = agent.exploration_rates(steps, episodes)
        transitions = collector.step(agent.act(collector.observations, steps, rates))
        agent.store(transitions, steps)
        _, _, actions, rewards, _, terminated, truncated, infos = transitions
        for env, episode in enumerate(collector.episodes):
            updates, total, totals = agent.learn(steps + env + 1), None, None
            if terminated[env] or truncated[env]:
                ended.append(env)
                total = episode.total_reward
                totals = episode.tally.totals() if episode.tally else None
            yield Step(
                len(episode.actions),
                actions[env],
                rewards[env],
                infos[env],
                terminated[env],
                total,
                updates,
                rates[env],
                episode.start,
                episode.added_by_wrappers,
                totals,
            )
        if ended:
            collector.begin_episodes(ended)
