"""A population that trains in rounds, and passes its best episodes on as demonstrations.

It is cooperative: members never play against each other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import cast

import numpy as np

from rlpipe.core.policy import check_finite
from rlpipe.core.protocols import Array, Batch, Metrics, State, Stateful
from rlpipe.core.trainer import QuietSteps, Step
from rlpipe.envs.normalize import Moments
from rlpipe.extensions.base import ExtendedAgent, Extension, Saved, Transition
from rlpipe.extensions.side_buffer import SideBuffer, all_rows
from rlpipe.trainers.builtin.lockstep import Lockstep

_CAPACITY = 5_000  # of demonstrations, so that old ones give way


def routes(topology: str, fitnesses: list[float], top_k: int) -> list[tuple[int, int]]:
    """Pairs of members: one that sends its best episodes, and one that gets them."""
    members = range(len(fitnesses))
    if topology == "ring":
        return [(sender, (sender + 1) % len(members)) for sender in members]
    fittest = sorted(members, key=lambda member: -fitnesses[member])
    senders = fittest[:top_k] if topology == "top_k" else members
    return [(sender, peer) for sender in senders for peer in members if peer != sender]


@dataclass(kw_only=True)
class Peer(Extension):
    """Keeps a member's best episodes of the round, and learns from those that it is sent."""

    score: Callable[[], float]
    trajectories: int
    demonstration_rate: float
    random_rewards: float
    ADDED = ("_moments", "_direction")
    SAVED = ("rng", "_playing", "best", "_demonstrations", "consumed", *ADDED)

    def __post_init__(self) -> None:
        self._playing: list[list[tuple[object, ...]]] = [[] for _ in range(self.host.envs)]
        self.best: list[tuple[float, list[np.ndarray]]] = []
        self._demonstrations = SideBuffer(_CAPACITY, self.host, self.rng)
        self.consumed = 0
        self._moments = Moments(self.host.features)
        self._direction: Array | None = None

    def draw_random_reward(self) -> None:
        """Draws a direction among observations, which it is paid for being far along.

        Members then go to different places (as in Mahankali et al. 2024).
        """
        if self.random_rewards:
            drawn = self.rng.standard_normal(self.host.features)
            self._direction = self.random_rewards * drawn / np.linalg.norm(drawn)

    def shape(self, batch: Batch) -> Batch:
        if self._direction is None:
            return batch
        bonus = np.abs(self._moments.standardize(batch.next_observation) @ self._direction)
        return batch._replace(reward=batch.reward + bonus.astype(np.float32))

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        seen, action, reward, following, _, _ = transition
        if self.random_rewards:
            self._moments.update(following[None])
        discount = 0.0 if transition.terminated else self.host.discount
        self._playing[env].append((seen, action.tolist(), reward, following, discount))
        if transition.terminated or transition.truncated:
            self._ended, self._playing[env] = self._playing[env], []
        for _ in range(updates if self._demonstrations.added else 0):
            if self.rng.random() < self.demonstration_rate:
                self.host.extra_update(self._demonstrations.sample(self.host.batch_size))
                self.consumed += self.host.batch_size

    def after_episode(self, total_reward: float) -> None:
        columns = [np.array(column) for column in zip(*self._ended, strict=True)]
        ranked = sorted([(total_reward, columns), *self.best], key=lambda episode: -episode[0])
        self.best = ranked[: self.trajectories]

    def receive(self, episode: Batch) -> None:
        self._demonstrations.add_batch(episode)


class Population(Saved):
    """Drives all members, each a tick at a time. A member's schedules count only its own steps."""

    SAVED = ("_steps", "_fitnesses", "_exchanged")

    def __init__(
        self,
        drivers: list[Lockstep],
        round_steps: int,
        topology: str,
        top_k: int,
        shared_replay: bool,
    ) -> None:
        self._drivers = drivers
        self._agents = [cast(ExtendedAgent, driver.agent) for driver in drivers]
        self._peers = [cast(Peer, agent.extensions["self_play"]) for agent in self._agents]
        self._round_steps, self._topology, self._top_k = round_steps, topology, top_k
        self._shared_replay = shared_replay
        self._steps = self._exchanged = 0
        self._fitnesses: list[list[float]] = []  # by round, and then by member

    @property
    def agent(self) -> ExtendedAgent:
        """The member that was fittest in the latest round."""
        return self._agents[int(np.argmax(self._fitnesses[-1:] or 0))]

    @property
    def exact(self) -> bool:
        return all(driver.exact for driver in self._drivers)

    def parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {"population": self}
        for number, driver in enumerate(self._drivers):
            parts |= {f"{name}@{number}": part for name, part in driver.parts().items()}
        return parts

    def begin(self, restored: bool, record_interval: int) -> None:
        for driver in self._drivers:
            driver.begin(restored)  # with no interval, since its count of steps is not the run's

    def tick(self, steps: int, episodes: int, until: object) -> Iterator[Step | QuietSteps]:
        for agent, driver in zip(self._agents, self._drivers, strict=True):
            stored = agent.replay.added
            yield from driver.tick(self._steps, agent.episodes)
            if self._shared_replay:
                self._share(agent, stored)
        before, self._steps = self._steps, self._steps + agent.envs
        if self._steps // self._round_steps > before // self._round_steps:
            self._end_round()

    def _share(self, sender: ExtendedAgent, start: int) -> None:
        """Gives every other member the transitions that `sender` has stored from `start` on."""
        replay = sender.replay
        if replay.added > start:
            new = replay.at(np.arange(start, replay.added) % replay.capacity)
            for agent in self._agents:
                if agent is not sender:
                    agent.replay.add_batch(new)

    def _end_round(self) -> None:
        for agent in self._agents:
            check_finite(agent.learner.weights())
        self._fitnesses.append([member.score() for member in self._peers])
        for sender, peer in routes(self._topology, self._fitnesses[-1], self._top_k):
            for _, columns in self._peers[sender].best:
                self._peers[peer].receive(Batch(*columns))
                self._exchanged += 1
        for member in self._peers:
            member.best = []
        for member in self._peers[1:]:  # the first always learns the task itself
            member.draw_random_reward()

    def gauges(self) -> Metrics:
        if not self._fitnesses:
            return {}
        latest = self._fitnesses[-1]
        return {"fitness_best": max(latest), "fitness_mean": fmean(latest)}

    def report(self) -> State:
        rounds, rates = (
            self._fitnesses,
            self.agent.exploration_rates(self._steps, self.agent.episodes),
        )
        return {
            "self_play_agent_fitnesses": [
                [own[n] for own in rounds] for n in range(len(self._agents))
            ],
            "self_play_best_fitness": max(map(max, rounds), default=None),
            "self_play_mean_fitness_per_round": list(map(fmean, rounds)),
            "final_exploration_rate": rates[0],
            "trajectories_exchanged": self._exchanged,
            "peer_demonstrations_consumed": sum(peer.consumed for peer in self._peers),
        }

    def state_dict(self) -> State:
        return super().state_dict() | {"replays": [all_rows(a.replay) for a in self._agents]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for agent, stored in zip(self._agents, state["replays"], strict=True):
            agent.replay.restore_rows(stored["start"], stored["rows"])
