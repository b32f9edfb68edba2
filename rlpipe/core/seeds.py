"""Independent random streams, all derived from the run's seed."""

import zlib

import numpy as np

_EPISODE_STREAMS = ("train", "eval", "gate")
_EPISODES_PER_STREAM = 2**29  # keeps seeds under 2**31, which every environment accepts


def generator(seed: int, purpose: str) -> np.random.Generator:
    key = zlib.crc32(purpose.encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[key]))


class EpisodeSeeds:
    """A reset seed for each episode. Streams differ modulo 3, so no two share a seed.

    With `envs` parallel environments, the one with index `env` takes every `envs`-th seed.
    """

    def __init__(self, seed: int, stream: str, env: int = 0, envs: int = 1) -> None:
        self.stream = stream
        self._env, self._envs = env, envs
        self._residue = _EPISODE_STREAMS.index(stream)
        offset, stride = generator(seed, stream).integers(_EPISODES_PER_STREAM, size=2)
        self._offset = int(offset)
        self._stride = int(stride) | 1  # odd, so that the walk visits every value once

    def __getitem__(self, episode: int) -> int:
        number = episode * self._envs + self._env
        position = (self._offset + number * self._stride) % _EPISODES_PER_STREAM
        return position * len(_EPISODE_STREAMS) + self._residue
