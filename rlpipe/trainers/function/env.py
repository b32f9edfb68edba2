"""The environments that a user's loop gets from `run.make_env()`."""

from collections.abc import Callable, Mapping
from typing import Any

from rlpipe.core.protocols import Info, State
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.core.trainer import Step
from rlpipe.envs.make import Env
from rlpipe.envs.recorded import Recorded


class LoopEnv(Recorded):
    """Hands a resumed loop the episode that it was in, although the loop starts with a reset.

    A loop that resets after every report means to leave its episode, so its reset is a real one.
    """

    def __init__(
        self,
        env: Env,
        seeds: EpisodeSeeds,
        reductions: Mapping[str, str],
        on_step: Callable[[Step], None],
        on_continuing: Callable[[], None],
    ) -> None:
        """`on_continuing` is called by a reset that goes on with a restored episode."""
        super().__init__(env, seeds, reductions, on_step)
        self.is_closed = False
        self._on_continuing = on_continuing
        self._follows_report = False  # no reset or step has come since the last report
        self._resets_after_reports: bool | None = None  # whether it has after every one so far
        self._is_restored = False  # in mid-episode, and not used since
        self._has_continued = False  # a reset has been taken to mean going on with an episode

    def mark_report(self) -> None:
        self._follows_report = self.episode.number >= 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        if self._is_restored and not self._resets_after_reports:
            self._has_continued = True
            self._on_continuing()
            return self.observation, self.info
        if self._follows_report:
            if self._has_continued and not self.is_over:  # so that one may have been real too
                self.exact = False
            self._learn_habit(has_reset=True)
        self._is_restored = False
        return super().reset(options=options)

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
        super().load_state_dict(state)
        self._resets_after_reports = state["resets_after_reports"]
        self._has_continued = state["has_continued"]
        self._is_restored, self._follows_report = not self.is_over, self.episode.number >= 0
