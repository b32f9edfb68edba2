"""An environment and a callback that take any secrets, and quote them as careless code does."""

import json
import os
import warnings

import gymnasium as gym

import rlpipe
from support.envs import Walk


def _quoted(secrets):
    return f"{secrets} {json.dumps(secrets)} {' '.join(map(str, secrets.values()))}"


class Leaky(Walk):
    def __init__(self, crashes=False, **secrets):
        super().__init__()
        self._crashes, self._steps = crashes, 0
        self._text = f"{_quoted(secrets)} {os.environ.get('SIMULATOR_PASSWORD')}"

    def step(self, action):
        self._steps += 1
        if self._crashes and self._steps == 45:
            warnings.warn(f"about to give up on {self._text}", stacklevel=1)
            raise RuntimeError(f"refused {self._text}")
        return super().step(action)


class Notify(rlpipe.Callback):
    def __init__(self, **secrets):
        self._secrets = secrets


gym.register("Leaky-v0", Leaky, max_episode_steps=12)
