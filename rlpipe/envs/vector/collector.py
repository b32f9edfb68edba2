"""Collects transitions from a vectorised environment, with no Python for each step."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from rlpipe.core.errors import EnvFault
from rlpipe.core.protocols import Array, State, Transitions
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.actions import actions_for
from rlpipe.envs.collector import NOT_REPEATED, Episode
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.generators import GlobalsCopy, global_states, have_moved, seed_globals
from rlpipe.envs.masks import MaskReader, read_next_masks
from rlpipe.envs.spaces import Observations, require_finite
from rlpipe.envs.task_metrics import Tally, values_in
from rlpipe.envs.vector.autoreset import Autoreset, Beginnings, Tick
from rlpipe.envs.vector.make import INSTEAD
from rlpipe.envs.vector.tape import Mark, Tape
from rlpipe.envs.vector.wrappers import Wrappers

log = logging.getLogger(__name__)


class VectorCollector:
    """Does for one vectorised environment what `Collector` does for separate ones."""

    def __init__(
        self,
        make: Callable[[int], Autoreset],
        count: int,
        seeds: EpisodeSeeds,
        wrappers: Wrappers,
        *,
        example: Any,
        step_limit: int | None = None,
        reductions: Mapping[str, str] = {},
        masked: bool = False,
        uses_global_generators: bool = False,
    ) -> None:
        """`make` takes a seed. `example` is an observation of the single form, without wrappers."""
        self._make, self._count, self._seeds, self._wrappers = make, count, seeds, wrappers
        self._example, self._step_limit, self._reductions = example, step_limit, reductions
        self._uses_global_generators = uses_global_generators
        self._encoder = Observations(wrappers.observation_space)
        self._actions = actions_for(wrappers.action_space, masked)
        no_methods = gym.Env[Any, Any]()  # so masks come from `info` or from the observation
        no_methods.action_space = wrappers.action_space
        self._masks = [MaskReader(no_methods)] * count if masked else []
        width = self._encoder.size + self._actions.mask_size
        self.observations = np.zeros((count, width), np.float32)
        self._lengths, self._starts = np.zeros((2, count), np.int64)
        self._returns, self._own_returns = np.zeros((2, count))
        self._tallies = [Tally(reductions) for _ in range(count if reductions else 0)]
        self._waiting: Beginnings = {}  # for `begin_episodes`
        self._env: Autoreset | None = None
        self._restarts = 0  # with a new seed, since it could not be replayed
        self._open()

    @property
    def exact(self) -> bool:
        return not self._restarts

    def _open(self) -> None:
        """Makes a new instance, and begins all its episodes."""
        self.close()
        seed, generators = self._seeds[self._restarts], GlobalsCopy()
        with generators.swapped_in():
            seed_globals(seed)
            before = global_states()
            self._env = self._make(seed)
            beginnings = self._env.reset(seed)
            draws = self._uses_global_generators or have_moved(before)
        self._own_globals = generators.swapped_in if draws else nullcontext
        self._tape = Tape(self._env, generators if draws else None)
        self._begin(beginnings)

    def close(self) -> None:
        if self._env:
            self._env.env.close()
            self._env = None

    def episode(self, env: int) -> Episode:
        total = self._returns.item(env)
        return Episode(
            steps=self._lengths.item(env),
            total_reward=total,
            added_by_wrappers=total - self._own_returns.item(env),
            start=self._starts.item(env),
            tally=self._tallies[env] if self._tallies else None,
        )

    def begin_episodes(self, envs: Sequence[int]) -> None:
        """The environment has reset those that ended, or will do so in the next step."""
        if self._waiting:
            self._begin(self._waiting)

    def _begin(self, beginnings: Beginnings) -> None:
        envs, (seen, infos) = list(beginnings), zip(*beginnings.values(), strict=True)
        features = self._encoder.encode_for_replay(self._wrappers.observations(seen))
        if self._masks:
            features = np.hstack([features, [*map(self._masks[0].read, seen, infos)]])
        self.observations = self.observations.copy()  # the last transitions still hold the old
        self.observations[envs] = features
        for env, observation in zip(envs, seen, strict=True):
            self._count_anew(env, observation)
        self._waiting = {}

    def _count_anew(self, env: int, first: Any) -> None:
        self._lengths[env] = self._returns[env] = self._own_returns[env] = 0
        self._starts[env] = fingerprint(_with_types_of(self._example, first))
        if self._tallies:
            self._tallies[env] = Tally(self._reductions)

    def _play(self, decoded: Sequence[Any]) -> Tick:
        assert self._env
        with self._own_globals():
            return self._env.step(self._wrappers.actions(decoded))

    def step(self, actions: Array) -> Transitions:
        decoded = self._actions.decode(actions)
        tick = self._play(decoded)
        self._tape.record(actions, tick)
        rewards = self._wrappers.rewards(tick.rewards)
        require_finite(rewards, "reward")
        self._count_step(tick, rewards)
        ends = tick.terminated.tolist(), tick.truncated.tolist()
        before = self.observations
        after = self._encoder.encode_for_replay(self._wrappers.observations(tick.observations))
        if self._masks:
            masks = read_next_masks(self._masks, tick.observations, list(tick.infos), *ends)
            after = np.concatenate([after, masks], axis=1)
        self.observations, self._waiting = after, tick.beginnings
        outcomes = rewards.tolist(), after, *ends, tick.infos, tick.ended, tick.idle
        return Transitions(before, actions, decoded, *outcomes)

    def _count_step(self, tick: Tick, rewards: Array) -> None:
        self._lengths += 1
        self._returns += rewards
        self._own_returns += tick.rewards
        for env, tally in enumerate(self._tallies):
            tally.add(values_in(tick.infos[env], self._reductions))
        for env in tick.idle:
            self._count_anew(env, tick.observations[env])
        if self._step_limit and self._lengths[self._lengths.argmax()] > self._step_limit:
            raise EnvFault(
                f"The vectorised form went past max_episode_steps={self._step_limit}",
                f"It must truncate episodes there. {INSTEAD.removesuffix('.')}",
            )

    def state_dict(self) -> State:
        return {
            "tape": self._tape.state_dict(),
            "restarts": self._restarts,
            "observations": self.observations,
            "counts": np.array([self._lengths, self._starts]),
            "returns": np.array([self._returns, self._own_returns]),
            "tallies": [tally.state_dict() for tally in self._tallies],
        }

    def load_state_dict(self, state: State) -> None:
        self._restarts = state["restarts"]
        if not any(self._replays(state["tape"], mark) for mark in Tape.marks_in(state["tape"])):
            log.warning(NOT_REPEATED)
            self._restarts += 1
            self._open()
            return
        self.observations = state["observations"]
        self._lengths, self._starts = state["counts"].copy()
        self._returns, self._own_returns = state["returns"].copy()
        for tally, stored in zip(self._tallies, state["tallies"], strict=True):
            tally.load_state_dict(stored)

    def _replays(self, tape: State, mark: Mark) -> bool:
        self._open()
        return self._tape.replay(tape, mark, lambda own: self._play(self._actions.decode(own)))


def _with_types_of(example: Any, value: Any) -> Any:
    """The observation as the single form would give it, so that the gate knows it again."""
    if isinstance(example, np.ndarray):
        return np.asarray(value, example.dtype)
    if isinstance(example, dict):
        return {key: _with_types_of(part, value.get(key)) for key, part in example.items()}
    if isinstance(example, tuple | list):
        return list(map(_with_types_of, example, value))
    return type(example)(value) if isinstance(example, int | float | np.generic) else value
