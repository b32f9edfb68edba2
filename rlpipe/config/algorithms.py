"""What each choice of `agent=` is, and what it can be given."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    module: str  # its learner's, on either backend
    actions: str
    explorations: tuple[str, ...]
    own_keys: tuple[str, ...] = ()  # under `agent`, beside those that every agent has


_DQN = Algorithm(
    "dqn",
    "Discrete",
    ("epsilon_greedy", "boltzmann", "none"),
    ("double", "dueling", "noisy", "categorical", "atom_size", "v_min", "v_max"),
)
_ACTION_NOISE = ("gaussian", "ornstein_uhlenbeck", "none")
_TD3_KEYS = ("policy_delay", "target_noise", "target_noise_clip")

ALGORITHMS = {
    "dqn": _DQN,
    "rainbow": _DQN,
    "sac": Algorithm("sac", "bounded Box", _ACTION_NOISE),
    "td3": Algorithm("td3", "bounded Box", _ACTION_NOISE, _TD3_KEYS),
    "ddpg": Algorithm("td3", "bounded Box", _ACTION_NOISE),
}
