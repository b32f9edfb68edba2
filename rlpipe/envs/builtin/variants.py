"""Gymnasium's classic tasks, changed to need memory or mixed actions."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv


class CartPoleNoVelocity(CartPoleEnv):
    """Shows only the cart's position and the pole's angle."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        high = np.array([4.8, 0.42], np.float32)
        self.observation_space = spaces.Box(-high, high)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[::2], info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *outcome = super().step(action)  # type: ignore[no-untyped-call]
        return observation[::2], *outcome


class TwinMotorPendulum(PendulumEnv):
    """An action is a direction, which of two motors are on, and a throttle for both."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.action_space: gym.Space[Any] = spaces.Dict(
            direction=spaces.Discrete(2),
            motors=spaces.MultiBinary(2),
            throttle=spaces.Box(0, 1, (1,)),
        )

    def step(self, u: Any) -> Any:
        torque = (2 * u["direction"] - 1) * u["motors"].sum() * u["throttle"]
        return super().step(torque)  # type: ignore[no-untyped-call]
