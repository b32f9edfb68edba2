"""Stores the one-hot parts of observations as indices."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.core.protocols import Array
from rlpipe.envs.columns import parts_of
from rlpipe.envs.spaces import Space

_LEAST_SAVING = 64  # columns. Short rows are small as they are, and quicker to sample


class Packing:
    """A packed row has the columns that hold a one-hot part's 1, and then all other values."""

    def __init__(self, space: Space) -> None:
        self._is_one_hot, self._ones = np.zeros(spaces.flatdim(space), bool), 0
        others = []
        for part, columns in parts_of(space):
            if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
                self._is_one_hot[columns] = True
                self._ones += math.prod(part.shape or ())
            else:
                others.append(part)
        self.space = spaces.Tuple([spaces.Box(0, np.inf, (self._ones,)), *others])  # once packed
        self._others = np.flatnonzero(~self._is_one_hot)
        self.features, self.width = len(self._is_one_hot), self._ones + len(self._others)

    @property
    def is_worthwhile(self) -> bool:
        fits_a_float32 = self.features <= 2**24
        return fits_a_float32 and self.features - self.width >= _LEAST_SAVING

    def pack(self, observations: Any) -> Array:
        rows = np.asarray(observations)
        ones = np.flatnonzero((rows != 0) & self._is_one_hot) % self.features
        return np.hstack([ones.reshape(len(rows), self._ones), rows[:, self._others]])

    def unpack(self, packed: Array) -> Array:
        rows = np.zeros((len(packed), self.features), np.float32)
        rows[np.arange(len(rows))[:, None], packed[:, : self._ones].astype(np.intp)] = 1
        rows[:, self._others] = packed[:, self._ones :]
        return rows
