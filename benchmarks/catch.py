"""A game on Atari-sized frames that costs almost nothing, so that the learner is what is timed."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE, CELL = 7, 12  # cells a side, and pixels a cell


class Catch(gym.Env):
    """Move a paddle under a falling ball. It sees the last four frames."""

    observation_space = spaces.Box(0, 255, (4, SIDE * CELL, SIDE * CELL), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frames = np.zeros(self.observation_space.shape, np.uint8)
        self.paddle, self.balls = SIDE // 2, 0
        self._drop()
        return self._draw(), {}

    def step(self, action):
        self.paddle = min(max(self.paddle + int(action) - 1, 0), SIDE - 1)
        self.row, reward = self.row + 1, 0.0
        if self.row == SIDE - 1:
            reward = 1.0 if self.paddle == self.column else -1.0
            self._drop()
        return self._draw(), reward, self.balls > 20, False, {}

    def _drop(self):
        self.row, self.column, self.balls = 0, self.np_random.integers(SIDE), self.balls + 1

    def _draw(self):
        self.frames = np.roll(self.frames, -1, axis=0)
        cells = self.frames[-1].reshape(SIDE, CELL, SIDE, CELL)
        cells[:] = 0
        cells[self.row, :, self.column] = cells[-1, :, self.paddle] = 255
        return self.frames


gym.register("Catch-v0", Catch, max_episode_steps=1000)
