"""Makes a loop's environments as it asks for them, and gives each its saved episode."""

import os
from collections.abc import Callable, Mapping

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.make import Env
from rlpipe.trainers.function.env import Listener, LoopEnv

_MOST_ENVS = 512
_EPISODES_APART = 2**20  # where each environment's seeds begin, in the run's stream


class LoopEnvironments:
    def __init__(
        self, main: Env, another: Callable[[], Env], seed: int, reductions: Mapping[str, str]
    ) -> None:
        """`reductions` is `env.metrics`."""
        self._main = main
        self.made: list[LoopEnv] = []
        self._another, self._seed, self._reductions = another, seed, reductions
        self._saved: list[State] = []
        self._process = os.getpid()

    def reopen(self) -> LoopEnv | None:
        """An environment that the loop has closed, so that one for each episode costs nothing."""
        env = next((env for env in self.made if env.is_closed), None)
        if env:
            env.is_closed = False
        return env

    def add(self, listener: Listener) -> LoopEnv:
        if os.getpid() != self._process:
            raise ConfigError("run.make_env() works only in the run's process. Use SyncVectorEnv.")
        if (index := len(self.made)) == _MOST_ENVS:
            raise ConfigError(
                f"run.make_env() keeps at most {_MOST_ENVS} open. Reuse or close them."
            )
        seeds = EpisodeSeeds(self._seed, "train", env=index * _EPISODES_APART)
        inner = self._another() if index else self._main
        self.made.append(env := LoopEnv(inner, seeds, self._reductions, listener))
        if index < len(self._saved):
            env.load_state_dict(self._saved[index])
        return env

    @property
    def exact(self) -> bool:
        return all(env.exact for env in self.made)

    @property
    def are_all_restored(self) -> bool:
        return len(self.made) >= len(self._saved)

    def state_dict(self) -> State:
        return {"each": [env.state_dict() for env in self.made]}

    def load_state_dict(self, state: State) -> None:
        self._saved = state["each"]
