"""The environments that a user's loop gets from `run.make_env()`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rlpipe.core.protocols import Info, State
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.core.trainer import Step
from rlpipe.envs.make import Env
from rlpipe.envs.recorded import Recorded
from rlpipe.envs.spaces import Space


class Listener(NamedTuple):
    on_step: Callable[[Step], None]
    on_continuing: Callable[[], None]  # a reset goes on with a restored episode
    on_action_space: Callable[[Space], None]  # one that the loop may sample has come to light


class LoopEnv(Recorded):
    """Hands a resumed loop the episode that it was in, although the loop starts with a reset.

    A loop that resets after every report means to leave its episode, so its reset is a real one.
    """

    def __init__(
        self, env: Env, seeds: EpisodeSeeds, reductions: Mapping[str, str], listener: Listener
    ) -> None:
        super().__init__(env, seeds, reductions, listener.on_step)
        self.is_closed = False
        self._listener = listener
        self._is_new = True  # the loop has not reset it in this process
        self._follows_report = False  # no reset or step has come since the last report
        self._resets_after_reports: bool | None = None  # whether it has after every one so far
        self._is_restored = False  # in mid-episode, and not used since
        self._has_continued = False  # a reset has been taken to mean going on with an episode

    def mark_report(self) -> None:
        self._follows_report = self.episode.number >= 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        if self._is_new:
            self._is_new = False
            self._find_enclosing_vector()
        if self._is_restored and not self._resets_after_reports:
            self._has_continued = True
            self._listener.on_continuing()
            return self.observation, self.info
        if self._follows_report:
            if self._has_continued and not self.is_over:  # so that one may have been real too
                self.exact = False
            self._learn_habit(has_reset=True)
        self._is_restored = False
        return super().reset(options=options)

    def _find_enclosing_vector(self) -> None:
        """Finds a `SyncVectorEnv` around it, which has state too, among `reset`'s callers."""
        callers = (own.frame.f_locals.get("self") for own in inspect.stack(context=0))
        if vector := next((own for own in callers if isinstance(own, SyncVectorEnv)), None):
            self._listener.on_action_space(vector.action_space)
            is_reset_pending = self.is_over and self.episode.number >= 0
            if is_reset_pending and vector.autoreset_mode == AutoresetMode.NEXT_STEP:
                self.exact = False  # the vector would have spent its next step on this reset

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        if self._follows_report:
            self._learn_habit(has_reset=False)
        self._is_restored = False
        return super().step(action)

    def _learn_habit(self, has_reset: bool) -> None:
        self._resets_after_reports = has_reset and self._resets_after_reports is not False
        self._follows_report = False

    def close(self) -> None:
        """The run closes it in the end. Until then, `make_env` may hand it out again."""
        self.is_closed = True

    def state_dict(self) -> State:
        return super().state_dict() | {
            "resets_after_reports": self._resets_after_reports,
            "has_continued": self._has_continued,
        }

    def load_state_dict(self, state: State) -> None:
        self._is_new = False  # the reset that plays its episode again is not the loop's
        super().load_state_dict(state)
        self._resets_after_reports = state["resets_after_reports"]
        self._has_continued, self._is_new = state["has_continued"], True
        self._is_restored, self._follows_report = not self.is_over, self.episode.number >= 0
