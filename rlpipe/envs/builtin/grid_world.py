"""A maze of any size with one reward."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlpipe.core.protocols import Array

LARGEST = 16
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
_CELL_PIXELS = 32
_COLOURS = {".": (240, 240, 235), "#": (60, 65, 80), "G": (60, 170, 90), "A": (50, 110, 220)}


class GridWorld(gym.Env[Array, Any]):
    """A maze from a random cell of the bottom row to the top left corner, whose reward is 1.

    Every third row is a wall, with its gap alternately at the right and left. An observation is the
    row and the column, one-hot, and whether each of the four moves is blocked.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 6}

    def __init__(self, size: int = 5, walls: bool = True, render_mode: str | None = None) -> None:
        if size not in range(2, LARGEST + 1):
            raise ValueError(f"size is a whole number from 2 to {LARGEST}")
        if not isinstance(walls, bool):
            raise ValueError("walls is true or false")
        self.observation_space = spaces.Box(0, 1, (2 * LARGEST + len(_MOVES),))
        self.action_space = spaces.Discrete(len(_MOVES))
        self.render_mode, self._size = render_mode, int(size)
        self._free = {
            (row, column)
            for row in range(self._size)
            for column in range(self._size)
            if not walls or row % 3 != 2 or row == size - 1 or column == (size - 1) * (row % 6 == 2)
        }
        self._cell = (0, 0)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = (self._size - 1, int(self.np_random.integers(self._size)))
        return self._observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if (cell := self._neighbours()[action]) in self._free:
            self._cell = cell
        has_arrived = self._cell == (0, 0)
        return self._observe(), float(has_arrived), has_arrived, False, {}

    def _neighbours(self) -> list[tuple[int, int]]:
        return [(self._cell[0] + down, self._cell[1] + right) for down, right in _MOVES]

    def _observe(self) -> Array:
        observation = np.zeros(2 * LARGEST + len(_MOVES), np.float32)
        observation[self._cell[0]] = observation[LARGEST + self._cell[1]] = 1
        observation[2 * LARGEST :] = [cell not in self._free for cell in self._neighbours()]
        return observation

    def render(self) -> Any:
        marks = dict.fromkeys(self._free, ".") | {(0, 0): "G", self._cell: "A"}
        side = range(self._size)
        rows = ["".join(marks.get((row, column), "#") for column in side) for row in side]
        if self.render_mode != "rgb_array":
            return "\n".join(rows) if self.render_mode else None
        picture = np.array([[_COLOURS[mark] for mark in row] for row in rows], np.uint8)
        return picture.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
