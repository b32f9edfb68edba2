"""Steps the training environments as a batch, and brings them back to the middle of an episode."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlpipe.core.errors import Diverged
from rlpipe.core.protocols import Array, Info, State, Transitions
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.actions import actions_for
from rlpipe.envs.beneath import BENEATH, OwnStep, as_reward
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader
from rlpipe.envs.remote import RemoteEnv
from rlpipe.envs.spaces import Observations
from rlpipe.envs.task_metrics import Tally, values_in

NOT_REPEATED = (
    "The environment did not repeat the episode in progress, so a new one begins. "
    "The run is marked as inexactly resumed."
)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Episode:
    """An episode in progress. Its reset seed and its actions are enough to play it again."""

    number: int  # among its environment's episodes, from 0
    actions: list[Any] = field(default_factory=list)
    total_reward: float = 0.0
    added_by_wrappers: float = 0.0  # the part of `total_reward` that is not the environment's own
    start: int | None = None  # the fingerprint of its first observation
    tally: Tally | None = None  # if there are `env.metrics`

    def add(self, action: Any, reward: float, info: Info) -> None:
        """Counts one step. It takes what `Beneath` added out of `info`."""
        self.actions.append(action)
        if info and BENEATH in info:
            own = OwnStep(*info.pop(BENEATH))
            reward = own.reward if own.is_moving else reward
            self.added_by_wrappers += reward - own.reward
            if self.tally:
                self.tally.add(own.values)
        elif self.tally:
            self.tally.add(values_in(info, self.tally.reductions))
        self.total_reward += reward


class Collector:
    """Seeds every reset, so that a resumed run can replay the episodes in progress.

    Pickling would be simpler, but it loses MuJoCo's and Box2D's state without an error.
    """

    def __init__(
        self,
        envs: Sequence[Env],
        seeds: Sequence[EpisodeSeeds],
        reductions: Mapping[str, str] = {},
        masked: bool = False,
    ) -> None:
        """`reductions` is `env.metrics`. If `masked`, each observation ends in its action mask."""
        self._envs, self._seeds, self._reductions = envs, seeds, reductions
        self._encoder = Observations(envs[0].observation_space)
        self._actions = actions_for(envs[0].action_space, masked)
        self._masks = [MaskReader(env) for env in envs if masked]
        self._remote = [env for env in envs if isinstance(env, RemoteEnv)]
        width = self._encoder.size + self._actions.mask_size
        self.observations = np.zeros((len(envs), width), np.float32)
        self.episodes = [Episode(-1) for _ in envs]
        self.exact = True  # false for good, once an episode could not be replayed

    def begin_episodes(self, indices: Sequence[int]) -> None:
        """Resets these environments, each with its next seed."""
        self.observations = self.observations.copy()  # the last transitions still hold the old
        for index in indices:
            episode = self.episodes[index] = Episode(self.episodes[index].number + 1)
            episode.tally = Tally(self._reductions) if self._reductions else None
            observation, info = self._envs[index].reset(seed=self._seeds[index][episode.number])
            row, size = self.observations[index], self._encoder.size
            row[:size] = self._encoder.encode_for_replay([observation])
            if self._masks:
                row[size:] = self._masks[index].read(observation, info)
            episode.start = info[BENEATH] if info and BENEATH in info else fingerprint(observation)

    def step(self, actions: Array) -> Transitions:
        """Takes one step in each environment. Those that end wait for `begin_episodes`."""
        decoded = self._actions.decode(actions)
        for index, remote in enumerate(self._remote):  # so that they all work at once
            remote.begin_step(decoded[index])
        seen, rewards, terminated, truncated, infos = [], [], [], [], []
        for index, action in enumerate(actions.tolist()):
            observation, raw, has_ended, is_cut, info = self._envs[index].step(decoded[index])
            reward = raw if type(raw) is float else as_reward(raw)
            if not math.isfinite(reward):
                raise Diverged("non-finite reward")
            self.episodes[index].add(action, reward, info)
            seen.append(observation)
            rewards.append(reward)
            terminated.append(bool(has_ended))
            truncated.append(bool(is_cut))
            infos.append(info)
        before, after = self.observations, self._encoder.encode_for_replay(seen)
        if self._masks:
            masks = list(map(MaskReader.read_next, self._masks, seen, infos, terminated, truncated))
            after = np.concatenate([after, masks], axis=1)
        self.observations = after
        return Transitions(before, actions, decoded, rewards, after, terminated, truncated, infos)

    def state_dict(self) -> State:
        each = [
            {
                "episodes_begun": episode.number + 1,
                "actions": np.array(episode.actions, self._actions.dtype),
                "observation": observation,
                "episode_return": episode.total_reward,
            }
            for episode, observation in zip(self.episodes, self.observations, strict=True)
        ]
        return {"each": each, "exact": self.exact}

    def load_state_dict(self, state: State) -> None:
        self.exact = state["exact"]
        self.observations = self.observations.copy()
        for index, stored in enumerate(state["each"]):
            own = [self._envs[index]], [self._seeds[index]]
            alone = Collector(*own, self._reductions, bool(self._masks))
            if not alone._replay(stored):
                log.warning(NOT_REPEATED)
                self.exact = False
                alone.begin_episodes([0])
            self.episodes[index], self.observations[index] = alone.episodes[0], alone.observations

    def _replay(self, stored: State) -> bool:
        """Plays a lone environment's stored episode again, and says whether it went alike."""
        self.episodes[0].number = stored["episodes_begun"] - 2
        self.begin_episodes([0])
        for action in stored["actions"]:
            mask = self.observations[0, self._encoder.size :]
            if self._masks and not self._masks[0].allows(mask, action):  # it did the first time
                return False
            try:
                transitions = self.step(action[None])
            except Diverged:  # it did not the first time
                return False
            if transitions.terminated[0] or transitions.truncated[0]:
                return False
        same_observation = np.array_equal(self.observations[0], stored["observation"])
        return same_observation and bool(self.episodes[0].total_reward == stored["episode_return"])
