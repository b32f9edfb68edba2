"""Registers Atari and MinAtar games, so that an `env.id` need not name their module."""

from typing import Any

import gymnasium as gym

EXTRAS = {"ALE": "atari", "MinAtar": "minatar"}


def register(namespace: str) -> None:
    if namespace == "ALE":
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    elif not any(name.startswith("MinAtar/") for name in gym.registry):
        from minatar.gym import register_envs

        register_envs()


class ForgetLastAction(gym.Wrapper[Any, Any, Any, Any]):
    """Clears MinAtar's sticky action on reset, so that a seed alone repeats an episode."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)
