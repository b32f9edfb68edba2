"""An environment that reports task metrics in `info`, in all the ways that people do."""

import gymnasium as gym
import numpy as np

import rlpipe

STEPS = 7


class Errand(gym.Env):
    """Action 1 pays 1, and costs from 1 to 3. An episode is a success with probability `luck`."""

    metadata = {"render_modes": ["ansi"]}
    observation_space = gym.spaces.Box(0, STEPS, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, luck=0.8, quirk=None, render_mode=None):
        self.luck, self.quirk, self.render_mode = luck, quirk, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.draw = 0, self.np_random.random()
        self.tried = set()
        return self._observation(), {"cost": 1000}

    def _observation(self):
        return np.float32([0, 0] if self.quirk == "blind" else [self.time, self.draw])

    def step(self, action):
        self.time += 1
        cost = int(action) * self.np_random.integers(1, 4)
        info = {"cost": cost, "speed": np.float32(self.time), "topSpeed": np.array(2.5)}
        info |= {"text": "a", "array": np.zeros(3), "nested": {"x": 1}, 5: 1, "none": None}
        info["bumped"] = self.time == 1
        if self.quirk == "blind":
            self.tried.add(int(action))
            info["tried_both"] = len(self.tried) == 2
        if self.quirk == "careful":
            info["is_safe"] = self.time != 2
        if is_last := self.time == STEPS:
            info["is_success"] = np.bool_(self.draw < self.luck)
        if self.quirk == "broken" and self.draw < 0.3 and self.time == 3:
            info["cost"] = np.nan
        if self.quirk == "silent" and self.draw < 0.3:
            info.pop("is_success", None)
        if self.quirk == "crowded":
            info = {f"{self.draw}-{n}": n for n in range(2000)} | info
        if self.quirk == "logs":
            rlpipe.log("time", self.time)
        return self._observation(), float(action), False, is_last, info

    def render(self):
        return f"at {self.time}"


class Repeat(gym.Wrapper):
    """Takes each action twice, and passes on only the second step's `info`."""

    def step(self, action):
        outcome = self.env.step(action)
        return outcome if outcome[3] else self.env.step(action)


class Doubled(gym.Wrapper):
    def step(self, action):
        *outcome, info = self.env.step(action)
        return *outcome, {**info, "cost": 2 * info["cost"]}


def always(observation):
    return 1


def thrifty(observation, info):
    return np.float64(info["cost"] == 1000)  # only at the first step


gym.register("Errand-v0", Errand, max_episode_steps=20)


def errand(**kwargs):
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return ("env.id=support.errand:Errand-v0", *given)
