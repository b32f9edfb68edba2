"""Makes the SB3 model that a config describes: to train, or to save as SB3's own files."""

import io
import pickle
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.envs.spaces import Space
from rlpipe.policies.sb3 import policy as stored
from rlpipe.policies.sb3.policy import SB3Policy
from rlpipe.runner.assembly import sb3_arguments

_REFUSALS = (AssertionError, TypeError, ValueError, NotImplementedError, KeyError, MemoryError)


def make_model(config: Config, envs: VecEnv, device: str, seed: int | None) -> Any:
    section, options = config.trainer, config.env
    assert section.algorithm
    algorithm = sb3_arguments.algorithm_class(section.algorithm)
    policy = sb3_arguments.policy_class(algorithm, section.policy, envs.observation_space)
    arguments = sb3_arguments.arguments(algorithm, section.kwargs, envs.action_space)
    try:
        if options.normalize_observations or options.normalize_rewards:
            envs = VecNormalize(
                envs,
                norm_obs=options.normalize_observations,
                norm_reward=options.normalize_rewards,
                gamma=arguments.get("gamma", 0.99),
                norm_obs_keys=_keys_to_normalize(envs.observation_space),
            )
        return algorithm(policy, envs, seed=seed and seed % 2**32, device=device, **arguments)
    except _REFUSALS as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ConfigError(f"trainer: {algorithm.__name__} refuses this run: {cause}.") from error


def _keys_to_normalize(space: Space) -> list[str] | None:
    if not isinstance(space, spaces.Dict):
        return None
    return [
        k for k, own in space.items() if isinstance(own, spaces.Box) and not is_image_space(own)
    ]


class _OnlySpaces(gym.Env[Any, Any]):
    def __init__(self, observations: Space, actions: Space) -> None:
        self.observation_space, self.action_space = observations, actions


def ordinary_files(config: Config, policy: SB3Policy) -> tuple[bytes, bytes | None]:
    """What `model.save` would write for the policy, and `VecNormalize.save` if it normalises."""
    assert policy.seen_space
    both = map(stored.rebuild_for_sb3, (policy.seen_space, policy.action_space))
    envs = DummyVecEnv([partial(_OnlySpaces, *both)] * config.env.num_envs)
    with torch.random.fork_rng(devices=[]):
        model = make_model(config, envs, "cpu", None)
    model.policy.load_state_dict(policy.network.state_dict())
    model.num_timesteps, model.exploration_rate = policy.step, policy.exploration_rate
    file = io.BytesIO()
    model.save(file, exclude=[] if policy.exploration_rate else ["exploration_rate"])
    if not policy.normalizer:
        return file.getvalue(), None
    normalizer = model.get_vec_normalize_env()
    each = normalizer.obs_rms
    for key, moments in (each if isinstance(each, dict) else {stored.WHOLE: each}).items():
        moments.mean, moments.count = policy.normalizer["means"][key], policy.step
        moments.var = policy.normalizer["deviations"][key] ** 2 - normalizer.epsilon
    return file.getvalue(), pickle.dumps(normalizer)
