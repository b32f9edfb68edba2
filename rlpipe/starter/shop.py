"""A shop that orders fresh goods each day. Replace it with your own problem."""

import gymnasium as gym
import numpy as np

PRICE, UNIT_COST = 5.0, 2.0
CASE = 2  # goods come in cases of this many
SHELF_LIFE = 3  # days
DEMAND = (4, 4, 4, 5, 7, 10, 3)  # the mean on each day of the week
DAYS = 28


class Shop(gym.Env):
    """An order arrives the next morning. Too much of it spoils, and too little loses customers."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    # The stock by its days left, in tens, and then the day of the week, one-hot.
    observation_space = gym.spaces.Box(0, 2, (SHELF_LIFE + 7,))
    action_space = gym.spaces.Discrete(9)  # cases to order

    def __init__(self, busyness=1.0, goodwill=2.0, render_mode=None):
        self.busyness = busyness
        self.goodwill = goodwill  # what the reward charges for a customer who is turned away
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # with all randomness from self.np_random, a run resumes exactly
        self.day = self.wanted = self.sold = 0
        self.stock = self.np_random.integers(0, 5, SHELF_LIFE)
        return self._observation(), {}

    def step(self, action):
        demand = self.np_random.poisson(self.busyness * DEMAND[self.day % 7])
        sold = min(demand, self.stock.sum())
        left = np.diff(np.maximum(self.stock.cumsum() - sold, 0), prepend=0)  # oldest sell first
        self.stock = np.append(left[1:], CASE * action)
        self.day, self.wanted, self.sold = self.day + 1, self.wanted + demand, self.sold + sold

        profit = PRICE * sold - UNIT_COST * CASE * action
        reward = (profit - self.goodwill * (demand - sold)) / 10
        # Numbers in `info` are task metrics. They are what the run is judged by.
        info = {"profit": profit, "waste": left[0], "fill_rate": self.sold / max(self.wanted, 1)}
        return self._observation(), reward, False, False, info

    def _observation(self):
        return np.float32([*self.stock / 10, *np.eye(7)[self.day % 7]])

    def render(self):
        """A bar for the stock of each age, the oldest in red."""
        image = np.full((180, 240, 3), 255, np.uint8)
        colours = (214, 69, 65), (240, 180, 60), (70, 160, 90)
        for age, (count, colour) in enumerate(zip(self.stock, colours, strict=True)):
            image[170 - 10 * count : 172, 15 + 75 * age : 75 + 75 * age] = colour
        return image


def top_up(observation):
    """The shopkeeper's rule, to measure a policy against: order up to 14 in stock."""
    return round(max(14 - 10 * observation[1:SHELF_LIFE].sum(), 0) / CASE)


gym.register("Shop-v0", Shop, max_episode_steps=DAYS)
