"""A recipe for `trainer=sb3`, which takes the algorithm's arguments by their own names."""

from rlpipe.zoo.draft import Draft
from rlpipe.zoo.recipes import Recipe

# By the name of RL Zoo's file.
ALGORITHMS = {
    **{name.lower(): name for name in ("A2C", "CrossQ", "DDPG", "DQN", "PPO", "QRDQN")},
    **{name.lower(): name for name in ("SAC", "TD3", "TQC", "TRPO")},
    "ppo_lstm": "RecurrentPPO",
}
_ONLY_IN_THE_ZOO = ("callback", "vec_env_wrapper", "monitor_kwargs", "tensorboard_log", "device")


def add(draft: Draft, recipe: Recipe, algorithm: str) -> None:
    kwargs = recipe.others
    for key in filter(kwargs.__contains__, _ONLY_IN_THE_ZOO):
        draft.leave_out(key, kwargs.pop(key))
    if recipe.noise_type:
        kwargs["action_noise"] = {"type": recipe.noise_type, "sigma": recipe.noise_std}
    draft.values |= {
        "trainer.algorithm": ALGORITHMS[algorithm],
        "trainer.policy": recipe.policy,
        "trainer.kwargs": kwargs,
    }
