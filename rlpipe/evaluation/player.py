"""Plays policies on seeded episodes, in an environment that training does not use."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from rlpipe.core import user_log
from rlpipe.core.errors import Diverged, Interrupted
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.metric_names import NameLimit
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import Metrics, State
from rlpipe.core.result import Note
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.generators import globals_put_back, seed_globals_for_policy
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, Env
from rlpipe.envs.optional_hooks import episode_split
from rlpipe.envs.task_metrics import MetricPlan
from rlpipe.evaluation.batches import Instances, in_batches
from rlpipe.evaluation.episode import Episode
from rlpipe.evaluation.metric_watch import Doubt

log = logging.getLogger(__name__)


class Arena(NamedTuple):
    """An environment to judge policies in, and what is known of it."""

    env: Env
    search_steps: int = 0  # if nothing limits an episode, how far to play to see whether it ends
    users_limit: int | None = None  # a step limit that is not the environment's own
    notes: Sequence[Note] = ()
    has_reward_wrapper: bool = False  # which may change only rare rewards
    metrics: MetricPlan = MetricPlan()
    is_masked: bool = False  # `env.action_mask`
    instances: Instances | None = None  # like `env`, if an episode goes the same in any of them


class Played(NamedTuple):
    """One finished episode. What is called `own` is from beneath the wrappers."""

    total_reward: float
    own_reward: float
    own_steps: int
    cut_off: bool  # it did not terminate
    ended_by_wrapper: bool
    is_endless: bool  # so only its first `FALLBACK_STEP_LIMIT` steps count
    start: int  # the fingerprint of its first observation
    trajectory: int  # the fingerprint of all its observations and rewards
    metrics: Metrics = {}
    doubts: Sequence[Doubt] = ()  # about what its required metrics mean

    @property
    def is_transformed(self) -> bool:
        """Whether a wrapper changed its return."""
        return not math.isclose(self.total_reward, self.own_reward, rel_tol=1e-6, abs_tol=1e-6)


def returns_of(episodes: Sequence[Played]) -> list[float]:
    return [episode.total_reward for episode in episodes]


def metrics_of(episodes: Sequence[Played], names: NameLimit) -> dict[str, list[float]]:
    """Each task metric's values, from the episodes that have it."""
    values: dict[str, list[float]] = {}
    for episode in episodes:
        for name, value in names.admitted(episode.metrics).items():
            values.setdefault(name, []).append(value)
    return values


class Player:
    """Plays the episodes of a seed stream. They start alike for every policy.

    Finished episodes are its state: an evaluation or gate that is interrupted goes on from where
    it was, even if it takes longer than any one command may.
    """

    def __init__(
        self, arena: Arena, seeds: EpisodeSeeds, deterministic: bool, interrupt: Interrupt
    ) -> None:
        self.arena = arena
        self.deterministic = deterministic
        self._seeds = seeds
        self._interrupt = interrupt
        self._latest: State = {}
        is_gate = seeds.stream == "gate"
        self.held_out_episodes = len(episode_split(arena.env).held_out) if is_gate else 0

    def play(self, policy: Policy, episodes: int, setting: str = "") -> list[Played]:
        """Plays the stream's first `episodes`. Those of another `setting` are not reused."""
        identity = f"{policy.sha256}@{policy.step} {setting}"
        if self._latest.get("policy") != identity:
            self._latest = {"policy": identity, "episodes": []}
        played, steps = self._latest["episodes"], self.arena.search_steps
        with globals_put_back(), user_log.muted():
            failure = self._play_in_batches(policy, played, episodes)
            while len(played) < episodes:
                if steps and played and Played(*played[-1]).is_endless:
                    steps = FALLBACK_STEP_LIMIT  # one long search is enough
                played.append(tuple(self._episode(policy, len(played), len(played), steps)))
        if failure:
            log.warning("A batch of episodes failed, so they were played in turn: %s", failure)
        return [Played(*episode) for episode in played[:episodes]]

    def play_with_first_draws(self, policy: Policy, number: int) -> Played:
        """Plays one episode, in which the policy samples as it did in the first."""
        with globals_put_back(), user_log.muted():
            return self._episode(policy, number, 0, self.arena.search_steps)

    def _play_in_batches(self, policy: Policy, played: list[Any], episodes: int) -> str | None:
        """Adds to `played`, if that gives the same bits as playing in turn.

        It stops at a batch that fails, and says why. Playing in turn then raises the error of the
        earliest episode, which need not be the one that failed first here.
        """
        instances, is_exact = self.arena.instances, getattr(policy, "is_exact_in_batches", False)
        if not (instances and is_exact) or self.arena.search_steps:
            return None
        numbers = range(len(played), episodes)
        batches = in_batches(partial(self._batch, policy), instances, numbers, self._interrupt)
        try:
            for batch in batches:
                played += batch
        except Interrupted:
            raise
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    def _batch(self, policy: Policy, envs: Sequence[Env], numbers: range) -> list[tuple[Any, ...]]:
        places = zip(envs, numbers, strict=False)
        batch = under_way = [self._begin(env, policy, number, number) for env, number in places]
        while under_way := [episode for episode in under_way if not episode.is_over]:
            self._interrupt.check()
            Episode.step_together(under_way)
        return [tuple(self._if_finite(_outcome(episode))) for episode in batch]

    def _episode(self, policy: Policy, number: int, draws: int, search_steps: int) -> Played:
        episode = self._begin(self.arena.env, policy, number, draws)
        self._play_up_to(episode, FALLBACK_STEP_LIMIT if search_steps else math.inf)
        prefix = _outcome(episode)
        self._play_up_to(episode, search_steps)
        return self._if_finite(_outcome(episode) if episode.is_over else prefix)

    def _begin(self, env: Env, policy: Policy, number: int, draws: int) -> Episode:
        options = {"held_out": number} if self.held_out_episodes else None
        action_seed = None if self.deterministic else self._seeds[draws]
        rules = self.arena.metrics, self.arena.is_masked
        seed_globals_for_policy(self._seeds[draws])  # a user's function may draw from them
        return Episode(env, policy, self._seeds[number], action_seed, options, *rules)

    def _if_finite(self, outcome: Played) -> Played:
        if not math.isfinite(outcome.total_reward):
            stage = "the gate" if self._seeds.stream == "gate" else "evaluation"
            raise Diverged(f"non-finite reward in {stage}")
        return outcome

    def _play_up_to(self, episode: Episode, steps: float) -> None:
        while not episode.is_over and episode.own_steps < steps:
            self._interrupt.check()
            episode.step()

    def state_dict(self) -> State:
        return self._latest

    def load_state_dict(self, state: State) -> None:
        self._latest = state


def _outcome(episode: Episode) -> Played:
    rewards = episode.total_reward, episode.own_reward
    ending = not episode.terminated, episode.ended_by_wrapper, not episode.is_over
    fingerprints = episode.start, episode.trajectory
    metrics = episode.metrics(), episode.watch.doubts()
    return Played(*rewards, episode.own_steps, *ending, *fingerprints, *metrics)
