"""A training environment for a loop that is not rlpipe's, whose steps still count as the run's."""

import logging
import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlpipe.core import user_log
from rlpipe.core.errors import Diverged
from rlpipe.core.protocols import Array, Info, State
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.core.trainer import Step
from rlpipe.envs.beneath import BENEATH, as_reward
from rlpipe.envs.collector import NOT_REPEATED, Episode
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader
from rlpipe.envs.task_metrics import Tally

log = logging.getLogger(__name__)


class Recorded(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds every reset from the run's stream, whatever seed it is given, and reports each step.

    Like `Collector`, it comes back to the middle of an episode by playing it again.
    """

    def __init__(
        self,
        env: Env,
        seeds: EpisodeSeeds,
        reductions: Mapping[str, str],
        on_step: Callable[[Step], None],
    ) -> None:
        """`reductions` is `env.metrics`."""
        super().__init__(env)
        self.exact = True  # false for good, once an episode could not be replayed
        self.episode = Episode(-1)
        self.is_over = True
        self.observation: Any = None  # the latest
        self.info: Info = {}
        self._seeds, self._reductions, self._on_step = seeds, reductions, on_step
        self._options: Any = None
        self._masks: MaskReader | None = None  # once the loop has asked for a mask

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        tally = Tally(self._reductions) if self._reductions else None
        episode = self.episode = Episode(self.episode.number + 1, tally=tally)
        observation, info = self.env.reset(seed=self._seeds[episode.number], options=options)
        episode.start = info.pop(BENEATH) if BENEATH in info else fingerprint(observation)
        self.observation, self.info, self.is_over, self._options = observation, info, False, options
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        outcome = _, reward, terminated, _, info = self._step(action)
        episode, total, totals = self.episode, None, None
        if self.is_over:
            total, totals = episode.total_reward, episode.tally.totals() if episode.tally else None
        step = Step(
            episode.steps,
            action,
            reward,
            dict(info),  # the loop may add to its own
            terminated,
            total,
            start=episode.start,
            added_by_wrappers=episode.added_by_wrappers,
            totals=totals,
        )
        self._on_step(step)
        return outcome

    def _step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self.is_over:
            raise gym.error.ResetNeeded("Call env.reset() first, and after each episode's end.")
        kept = np.array(action) if _is_an_array(self.action_space) else deepcopy(action)
        observation, raw, terminated, truncated, info = self.env.step(action)
        if not math.isfinite(reward := as_reward(raw)):
            raise Diverged("non-finite reward")
        self.episode.add(kept, reward, info)
        self.observation, self.info, self.is_over = observation, info, bool(terminated or truncated)
        return observation, reward, bool(terminated), bool(truncated), info

    def mask(self) -> Array:
        """True for each action that is allowed now."""
        self._masks = self._masks or MaskReader(self.env)
        return self._masks.read(self.observation, self.info)

    def _forbids(self, action: Any) -> bool:
        return self._masks is not None and not self._masks.allows_as_given(self.mask(), action)

    def state_dict(self) -> State:
        actions = [] if self.is_over else self.episode.actions
        return {
            "episode": self.episode.number,
            "is_over": self.is_over,
            "options": self._options,
            "actions": _packed(actions) if _is_an_array(self.action_space) else actions,
            "check": [fingerprint(self.observation), self.episode.total_reward],
            "exact": self.exact,
            "is_masked": self._masks is not None,
        }

    def load_state_dict(self, state: State) -> None:
        """If the episode does not repeat, it is left as over, and `exact` becomes false."""
        self.exact, self.episode, self.is_over = state["exact"], Episode(state["episode"]), True
        if state["is_over"]:
            return
        self.episode.number -= 1
        self._masks = MaskReader(self.env) if state["is_masked"] else None
        with user_log.muted():
            self.reset(options=state["options"])
            for action in state["actions"]:
                if self.is_over or self._forbids(action):
                    self.is_over = True
                    break
                self._step(action[()] if isinstance(action, np.ndarray) else action)
        check = [fingerprint(self.observation), self.episode.total_reward]
        if self.is_over or check != state["check"]:
            log.warning(NOT_REPEATED)
            self.exact, self.is_over = False, True


def _is_an_array(space: spaces.Space[Any]) -> bool:
    return not isinstance(space, spaces.Dict | spaces.Tuple)


def _packed(actions: list[Array]) -> Array | list[Array]:
    """One array, unless that would change an action's type, and so perhaps what it does."""
    is_uniform = len({(action.dtype, action.shape) for action in actions}) == 1
    return np.array(actions) if is_uniform else actions
