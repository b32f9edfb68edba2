"""Steps the training environments as a batch, and brings them back to the middle of an episode."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from operator import or_
from typing import Any

import numpy as np

from rlpipe.core.errors import Diverged
from rlpipe.core.protocols import Array, Info, State, Transitions
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.actions import actions_for
from rlpipe.envs.beneath import BENEATH, OwnStep, as_reward
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader, read_next_masks
from rlpipe.envs.remote import RemoteEnv, begin_steps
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

    number: int = 0  # among its environment's episodes, from 0
    actions: list[Any] = field(default_factory=list)
    steps: int = 0
    total_reward: float = 0.0
    added_by_wrappers: float = 0.0  # the part of `total_reward` that is not the environment's own
    start: int | None = None  # the fingerprint of its first observation
    tally: Tally | None = None  # if there are `env.metrics`

    def add(self, action: Any, reward: float, info: Info) -> None:
        """Counts one step. It takes what `Beneath` added out of `info`."""
        self.actions.append(action)
        self.steps += 1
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
    """Steps separate environments, and gives their transitions as one batch.

    It seeds every reset, so that a resumed run can replay the episodes in progress.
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
        self._steps = [env.step for env in envs]
        self._encoder = Observations(envs[0].observation_space)
        self._actions = actions_for(envs[0].action_space, masked)
        self._masks = [MaskReader(env) for env in envs if masked]
        self._remote = [env for env in envs if isinstance(env, RemoteEnv)]
        self._is_plain_one = len(envs) == 1 and not (self._masks or self._remote)
        width = self._encoder.size + self._actions.mask_size
        self.observations = np.zeros((len(envs), width), np.float32)
        self.episodes = [Episode(-1) for _ in envs]
        self.exact = True  # false for good, once an episode could not be replayed

    def episode(self, env: int) -> Episode:
        return self.episodes[env]

    def begin_episodes(self, envs: Sequence[int]) -> None:
        """Resets these environments, each with its next seed."""
        self.observations = self.observations.copy()  # the last transitions still hold the old
        for index in envs:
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
        if self._is_plain_one:
            return self._step_the_one(actions, decoded)
        if self._remote:  # so that they all work at once
            begin_steps(self._remote, decoded)
        stepped = [step(decoded[index]) for index, step in enumerate(self._steps)]
        seen, paid, has_ended, is_cut, infos = zip(*stepped, strict=True)
        rewards = [raw if type(raw) is float else as_reward(raw) for raw in paid]
        if not all(map(math.isfinite, rewards)):
            raise Diverged("non-finite reward")
        for episode, action, reward, info in zip(self.episodes, actions.tolist(), rewards, infos):  # noqa: B905
            episode.add(action, reward, info)
        terminated, truncated = [*map(bool, has_ended)], [*map(bool, is_cut)]
        ended: list[int] = []
        if True in terminated or True in truncated:
            ended += compress(range(len(rewards)), map(or_, terminated, truncated))
        before, after = self.observations, self._encoder.encode_for_replay(seen)
        if self._masks:
            masks = read_next_masks(self._masks, seen, infos, terminated, truncated)
            after = np.concatenate([after, masks], axis=1)
        self.observations = after
        outcomes = rewards, after, terminated, truncated, infos, ended
        return Transitions(before, actions, decoded, *outcomes)

    def _step_the_one(self, actions: Array, decoded: Sequence[Any]) -> Transitions:
        """As `step` does, but without its loops, which are a twentieth of a small DQN's time."""
        seen, paid, has_ended, is_cut, info = self._steps[0](decoded[0])
        reward = float(paid) if isinstance(paid, float) else as_reward(paid)
        if not math.isfinite(reward):
            raise Diverged("non-finite reward")
        self.episodes[0].add(actions.tolist()[0], reward, info)
        before, after = self.observations, self._encoder.encode_for_replay((seen,))
        self.observations = after
        if has_ended or is_cut:
            ends = [bool(has_ended)], [bool(is_cut)]
            return Transitions(before, actions, decoded, [reward], after, *ends, (info,), [0])
        return Transitions(before, actions, decoded, [reward], after, [False], [False], (info,))

    def state_dict(self) -> State:
        """The episodes in progress. All share a few arrays, since each takes time to write."""
        actions = chain.from_iterable(episode.actions for episode in self.episodes)
        return {
            "episodes_begun": [episode.number + 1 for episode in self.episodes],
            "lengths": [episode.steps for episode in self.episodes],
            "returns": [episode.total_reward for episode in self.episodes],
            "actions": np.array(list(actions), self._actions.dtype),
            "observations": self.observations,
            "exact": self.exact,
        }

    def load_state_dict(self, state: State) -> None:
        self.exact = state["exact"]
        self.observations = self.observations.copy()
        each = np.split(state["actions"], np.cumsum(state["lengths"])[:-1])
        for index, actions in enumerate(each):
            own = [self._envs[index]], [self._seeds[index]]
            alone = Collector(*own, self._reductions, bool(self._masks))
            is_alike = (
                alone._replay(state["episodes_begun"][index] - 1, actions)
                and np.array_equal(alone.observations[0], state["observations"][index])
                and alone.episodes[0].total_reward == state["returns"][index]
            )
            if not is_alike:
                log.warning(NOT_REPEATED)
                self.exact = False
                alone.begin_episodes([0])
            self.episodes[index], self.observations[index] = alone.episodes[0], alone.observations

    def _replay(self, number: int, actions: Array) -> bool:
        """Plays a lone environment's episode again. False if it cannot take all those actions."""
        self.episodes[0].number = number - 1
        self.begin_episodes([0])
        for action in actions:
            mask = self.observations[0, self._encoder.size :]
            if self._masks and not self._masks[0].allows(mask, action):  # it did the first time
                return False
            try:
                if self.step(action[None]).ended:
                    return False
            except Diverged:  # it did not the first time
                return False
        return True
