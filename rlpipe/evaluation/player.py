"""Plays policies on seeded episodes, in an environment that training does not use."""

import math
from typing import NamedTuple

from rlpipe.core.errors import Diverged
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import State
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.make import Env
from rlpipe.envs.optional_hooks import episode_split
from rlpipe.evaluation.episode import Episode


class Played(NamedTuple):
    returns: list[float]
    cut_off: int  # how many episodes a step limit ended


class Player:
    """Plays the episodes of a seed stream. They start alike for every policy.

    Finished episodes are part of its state: an evaluation or gate that is interrupted goes on
    from where it was, even if it takes longer than any one command may.
    """

    def __init__(self, env: Env, seed: int, deterministic: bool, interrupt: Interrupt) -> None:
        self.env = env
        self._seed = seed
        self._deterministic = deterministic
        self._interrupt = interrupt
        self._latest: State = {}
        self.held_out_episodes = len(episode_split(env).held_out)

    def play(self, policy: Policy, stream: str, episodes: int, role: str = "") -> Played:
        """Plays the stream's first `episodes`. It remembers one policy's for each `role`."""
        identity = f"{policy.sha256}@{policy.step}"
        if self._latest.get(stream + role, {}).get("policy") != identity:
            self._latest[stream + role] = {"policy": identity, "episodes": []}
        played, seeds = self._latest[stream + role]["episodes"], EpisodeSeeds(self._seed, stream)
        is_listed = stream == "gate" and self.held_out_episodes
        while len(played) < episodes:
            options = {"held_out": len(played)} if is_listed else None
            played.append(self._episode(policy, seeds[len(played)], options))
        returns, cut_off = zip(*played[:episodes], strict=True)
        return Played(list(returns), sum(cut_off))

    def _episode(self, policy: Policy, seed: int, options: State | None) -> tuple[float, bool]:
        episode = Episode(self.env, policy, seed, self._deterministic, options)
        while not episode.is_over:
            self._interrupt.check()
            episode.step()
        if not math.isfinite(episode.total_reward):
            raise Diverged("non-finite reward in evaluation")
        return episode.total_reward, not episode.terminated

    def state_dict(self) -> State:
        return self._latest

    def load_state_dict(self, state: State) -> None:
        self._latest = state
