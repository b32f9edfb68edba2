"""Vectorised environments, whose every transition can be checked by itself."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import ClipReward, TimeLimit

LIMIT = 5


class Ladder(gym.Env):
    """It sees a tag drawn for the episode, and its rung. Action 1 on rung 1 or above ends it."""

    observation_space = spaces.Box(0, 9, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, draws_from="own", **for_the_vectorised_form):
        self.metadata, self._draws_from = {}, draws_from
        self.render_mode, self._hidden = "rgb_array", None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self._hidden = random.Random(seed)  # no copy of attributes holds its state
        sources = {"own": self.np_random, "hidden": self._hidden, "global": np.random}
        self.tag = sources.get(self._draws_from, random.SystemRandom()).random()
        self.rung = 0
        return self._seen()

    def step(self, action):
        self.rung += 1
        observation, info = self._seen()
        info |= {"cost": self.rung, "was_masked": bool(action == 2 and self.rung % 2)}
        return observation, 2.0, bool(action == 1 and self.rung > 1), False, info

    def render(self):
        return np.full((2, 2, 3), self.rung, np.uint8)

    def _seen(self):
        mask = np.array([1, 1, self.rung % 2], np.int8)
        return np.array([self.tag, self.rung], np.float32), {"action_mask": mask}


class _ResetsAll(SyncVectorEnv):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


def ladders(num_envs, max_episode_steps, mode="NextStep", flaw=None, draws_from="own"):
    limit = 99 if flaw == "no limit" else max_episode_steps
    kind = _ResetsAll if flaw == "resets all" else SyncVectorEnv
    makers = [lambda: TimeLimit(Ladder(draws_from), limit)] * num_envs
    env = kind(makers, copy=False, autoreset_mode=AutoresetMode(mode))
    if flaw == "says nothing":
        env.metadata = {}
    elif flaw in ("NextStep", "SameStep"):
        env.metadata = {"autoreset_mode": flaw}
    elif flaw == "other space":
        env.single_action_space = spaces.Discrete(4)
    return env


gym.register("Ladder-v0", Ladder, max_episode_steps=LIMIT, vector_entry_point=ladders)
gym.register("OnlyLadders-v0", max_episode_steps=LIMIT, vector_entry_point=ladders)
gym.register(
    "WrappedLadder-v0",
    Ladder,
    max_episode_steps=LIMIT,
    vector_entry_point=ladders,
    additional_wrappers=(ClipReward.wrapper_spec(min_reward=0, max_reward=1),),
)
