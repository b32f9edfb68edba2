"""The run's environments as SB3's `VecEnv`."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from rlpipe.core.protocols import Array, Info
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.core.trainer import Step
from rlpipe.envs.make import Env
from rlpipe.envs.recorded import Recorded
from rlpipe.envs.remote import RemoteEnv, begin_steps


class _Monitored(gym.Wrapper[Any, Any, Any, Any]):
    """Adds what SB3 looks for: its Monitor's `info["episode"]`, and `action_masks`."""

    env: Recorded

    def __init__(self, env: Recorded, reward_clip: tuple[float, float] | None) -> None:
        super().__init__(env)
        self._reward_clip = reward_clip

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = dict(info)  # SB3 writes to it, and the environment may reuse its own
        if terminated or truncated:
            observation = deepcopy(observation)  # SB3 keeps it, and the reset may overwrite it
            info["episode"] = {"r": self.env.episode.total_reward, "l": self.env.episode.steps}
        else:
            info.pop("episode", None)  # SB3 would take anything of this name for an episode's end
        if self._reward_clip:
            reward = np.clip(reward, *self._reward_clip)
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Array:
        return self.env.mask()


class RunEnvs(DummyVecEnv):
    """Steps the environments. A tick's steps wait in `unreported` for the updates they cause."""

    def __init__(
        self,
        envs: Sequence[Env],
        seed: int,
        reductions: Mapping[str, str],
        reward_clip: tuple[float, float] | None,
    ) -> None:
        self.unreported: list[Step] = []
        self.before_step: Callable[[], None] = self.unreported.clear
        seeds = [EpisodeSeeds(seed, "train", index, len(envs)) for index in range(len(envs))]
        self.recorded = [
            Recorded(env, own, reductions, self.unreported.append)
            for env, own in zip(envs, seeds, strict=True)
        ]
        self._remote = [env for env in envs if isinstance(env, RemoteEnv)]
        super().__init__([partial(_Monitored, env, reward_clip) for env in self.recorded])

    def step_async(self, actions: Array) -> None:
        self.before_step()
        super().step_async(actions)
        if self._remote:  # so that they all work at once
            begin_steps(self._remote, actions)

    def close(self) -> None:
        """The run closes its environments itself."""
