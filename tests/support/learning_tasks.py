"""Small tasks with a known best return, for tests and benchmarks of learning itself."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def task(cls):
    gym.register(f"{cls.__name__}-v0", cls)
    return cls


def chosen(name, **kwargs):
    """The overrides that choose one of these."""
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return (f"env.id=support.learning_tasks:{name}-v0", *given)


class EightSteps(gym.Env):
    """Each step pays 1 for the right action, so the best return is 8."""

    action_space = spaces.Discrete(2)

    def pose(self):
        """An observation, and the right action for it."""
        raise NotImplementedError

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.score = 0
        observation, self.right = self.pose()
        return observation, {}

    def step(self, action):
        reward = int(action == self.right)
        self.steps, self.score = self.steps + 1, self.score + reward
        observation, self.right = self.pose()
        return observation, float(reward), self.steps == 8, False, {}


@task
class Signs(EightSteps):
    """The first number's sign tells the action. The other two are noise."""

    observation_space = spaces.Box(-1, 1, (3,))

    def pose(self):
        seen = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        seen[0] = np.copysign(0.1 + 0.9 * abs(seen[0]), seen[0])
        return seen, int(seen[0] > 0)


@task
class Lock(EightSteps):
    """A fixed combination. It shows how many digits are in, and a wrong one is tried again."""

    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(3)

    def pose(self):
        return self.score, (2, 0, 1, 1, 0, 2, 2, 1, 0)[self.score]


@task
class Cues(EightSteps):
    """One of four cues names the action. Nothing shows how many steps are left."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)

    def pose(self):
        cue = int(self.np_random.integers(4))
        return cue, cue


@task
class Beat(EightSteps):
    """The actions alternate, and only the time is shown."""

    observation_space = spaces.Box(0, 1, (1,))

    def pose(self):
        return np.float32([self.steps / 8]), self.steps // 2 % 2


@task
class Catalogue(EightSteps):
    """One of many items, whose parity is the action. With `mixed`, it is one part among others."""

    def __init__(self, items=200, mixed=False):
        self.mixed, self.observation_space = mixed, spaces.Discrete(items, start=-3)
        if mixed:
            shelf = spaces.MultiDiscrete([[3, 40], [2, 9]], start=[[1, 0], [0, -4]])
            others = spaces.Tuple([spaces.Box(-1, 1, (2,)), shelf, spaces.MultiBinary(3)])
            self.observation_space = spaces.Dict(about=others, item=self.observation_space)

    def pose(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        seen = self.observation_space.sample()
        return seen, int(seen["item"] if self.mixed else seen) % 2


@task
class Camera(Signs):
    """A picture of `low` to `high` beside the numbers of `Signs`.

    With a `lamp`, the numbers say nothing, and one corner or the other is brighter by that much.
    """

    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (16, 16, 3), np.uint8), sensors=Signs.observation_space
    )

    def __init__(self, low=90, high=102, lamp=0):
        self.low, self.high, self.lamp = low, high, lamp

    def pose(self):
        sensors, right = super().pose()
        picture = self.np_random.integers(self.low, self.high, (16, 16, 3), np.uint8)
        if self.lamp:
            right = int(self.np_random.integers(2))
            picture[:4, 12 * right : 12 * right + 4] += self.lamp
        return {"picture": picture, "sensors": sensors}, right


@task
class Tiles(EightSteps):
    """A map of small codes for each cell's object and colour. The action is the key's side."""

    observation_space = spaces.Dict(map=spaces.Box(0, 255, (7, 7, 2), np.uint8))

    def pose(self):
        cells = np.full((7, 7, 2), (2, 5), np.uint8)
        cells[1:-1, 1:-1] = 1, 0
        key, goal = self.np_random.choice([1, 2, 4, 5], 2, replace=False)
        cells[self.np_random.integers(1, 6), key] = 5, self.np_random.integers(6)
        cells[self.np_random.integers(1, 6), goal] = 8, 1
        return {"map": cells}, int(key > 3)
