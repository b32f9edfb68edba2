"""What each choice of `agent=` is, and what it can be given."""

from typing import Literal, NamedTuple


class Algorithm(NamedTuple):
    module: str  # its learner's, on either backend
    family: Literal["off_policy", "on_policy", "online"]
    actions: tuple[str, ...]
    explorations: tuple[str, ...]
    own_keys: tuple[str, ...]  # beside those that every agent has
    is_stochastic: bool = False  # whether its actor samples


def _agent_keys(names: str) -> tuple[str, ...]:
    return tuple(f"agent.{name}" for name in names.split())


_TARGET = _agent_keys("target_sync_interval rho")
_BATCHES = ("train.batch_size", "env.num_envs", "env.subprocess")
_REPLAY = (
    *_TARGET,
    *_BATCHES,
    "replay",
    *_agent_keys("n_step _target_"),
    "train.frequency",
    "train.gradient_steps",
)

_DQN = Algorithm(
    "dqn",
    "off_policy",
    ("Discrete",),
    ("epsilon_greedy", "boltzmann", "none"),
    _REPLAY + _agent_keys("double dueling noisy categorical atom_size v_min v_max"),
)
_DDPG = Algorithm(
    "td3", "off_policy", ("bounded Box",), ("gaussian", "ornstein_uhlenbeck", "none"), _REPLAY
)
_ASYNC = Algorithm(
    "dqn",
    "online",
    ("Discrete",),
    ("epsilon_greedy",),
    _TARGET + _agent_keys("num_workers update_interval dueling"),
)

ALGORITHMS = {
    "dqn": _DQN,
    "rainbow": _DQN,
    "sac": _DDPG._replace(module="sac", is_stochastic=True),
    "td3": _DDPG._replace(
        own_keys=_REPLAY + _agent_keys("policy_delay target_noise target_noise_clip")
    ),
    "ddpg": _DDPG,
    "ppo": Algorithm(
        "ppo",
        "on_policy",
        ("Discrete", "MultiDiscrete", "bounded Box"),
        ("none",),
        _BATCHES + _agent_keys("rollout_steps epochs clip_range gae_lambda entropy_weight"),
        is_stochastic=True,
    ),
    "async_q": _ASYNC,
    "async_sarsa": _ASYNC,
    "async_n_step_q": _ASYNC,
}
