"""Makes an SB3 model on the run's environments, and an ordinary one from a stored policy."""

import inspect
import io
import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.core.trainer import TrainerInfo
from rlpipe.envs.columns import parts_of
from rlpipe.envs.make import Env
from rlpipe.envs.masks import PLACES, find_mask
from rlpipe.envs.optional_hooks import episode_split
from rlpipe.envs.spaces import Space
from rlpipe.policies.sb3 import policy as stored
from rlpipe.policies.sb3.policy import SB3Policy
from rlpipe.runner.assembly import sb3_arguments
from rlpipe.runner.assembly.backend import thread_limit, torch_device
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.trainers.sb3.trainer import SB3Trainer
from rlpipe.trainers.sb3.vec_env import RunEnvs

_REFUSALS = (AssertionError, TypeError, ValueError, NotImplementedError, KeyError, MemoryError)


def sb3_trainer(setup: Setup) -> SB3Trainer:
    config, seed, environments, cleanup, *_ = setup
    if not config.train.steps:
        raise ConfigError("trainer=sb3 needs train.steps, which is SB3's total_timesteps.")
    main, count = environments.main, config.env.num_envs
    _refuse_offsets(main)
    cleanup.enter_context(thread_limit("torch", config.threads))
    each: Sequence[Env]
    if config.env.subprocess:
        each = environments.in_subprocesses()
    else:
        each = [main, *(cleanup.enter_context(environments.training()) for _ in range(count - 1))]
    envs = RunEnvs(each, seed, config.env.metrics, config.env.reward_clip)
    device = torch_device(config.device)
    model = _model(config, envs, device, seed)
    _refuse_what_the_environment_lacks(model, main, config.env.action_mask)
    try:
        recipe = stored.recipe_of(model.policy_class, model.policy_kwargs, model.use_sde)
    except TypeError as error:
        raise ConfigError(f"trainer.kwargs.policy_kwargs: {error}.") from None
    name = type(model).__name__
    is_scheduled = hasattr(model, "exploration_fraction") or any(
        isinstance(config.trainer.kwargs.get(key), dict | str) for key in sb3_arguments.SCHEDULED
    )
    return SB3Trainer(
        model,
        envs,
        TrainerInfo(f"sb3 {name}", "sb3", "trainer=sb3 was asked for", {"device": device}),
        config.train.steps,
        config.tracking.step_interval,
        partial(_freeze, model, recipe, main),
        is_scheduled,
    )


def _model(config: Config, envs: VecEnv, device: str, seed: int | None) -> Any:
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


def _refuse_offsets(env: Env) -> None:
    for space in (env.observation_space, env.action_space):
        if any(_has_offset(part) for part, _ in parts_of(space)):
            raise ConfigError(f"trainer=sb3 takes only spaces that start at 0, and not {space}.")


def _has_offset(space: Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and bool(space.start.any())


def _refuse_what_the_environment_lacks(model: Any, env: Env, wants_masks: bool) -> None:
    name = type(model).__name__
    needs_masks = "action_masks" in inspect.signature(model.policy.predict).parameters
    if wants_masks and not needs_masks:
        raise ConfigError(
            f"env.action_mask: {name} cannot obey one. MaskablePPO and agent=ppo can."
        )
    if needs_masks and find_mask(env, *env.reset(seed=0)) is None:
        raise ConfigError(f"trainer.algorithm: {name} needs a mask, and none is in {PLACES}.")
    is_her = hasattr(getattr(model, "replay_buffer", None), "her_ratio")
    if is_her and not env.has_wrapper_attr("compute_reward"):
        raise ConfigError("trainer.kwargs: HER needs the environment's method compute_reward.")
    if model.n_envs > 1 and hasattr(model, "train_freq") and model.train_freq.unit.value != "step":
        raise ConfigError("trainer.kwargs.train_freq can count episodes only with env.num_envs=1.")


def _freeze(model: Any, recipe: State, env: Env, step: int) -> SB3Policy:
    policy = SB3Policy(
        step=step,
        recipe=recipe,
        weights=stored.weights_of(model.policy),
        observation_space=stored.with_bounds(model.observation_space),
        action_space=stored.with_bounds(model.action_space),
        normalizer=stored.normalizer_of(model.get_vec_normalize_env()),
        seen_space=stored.with_bounds(env.observation_space),
        exploration_rate=float(getattr(model, "exploration_final_eps", 0)),
        trained_on=sorted(episode_split(env).training),
    )
    return replace(policy, trusted=policy.foreign_code)


class _OnlySpaces(gym.Env[Any, Any]):
    def __init__(self, observations: Space, actions: Space) -> None:
        self.observation_space, self.action_space = observations, actions


def ordinary_files(config: Config, policy: SB3Policy) -> tuple[bytes, bytes | None]:
    """What `model.save` would write for the policy, and `VecNormalize.save` if it normalises."""
    assert policy.seen_space
    both = map(stored.rebuild_for_sb3, (policy.seen_space, policy.action_space))
    with torch.random.fork_rng(devices=[]):
        model = _model(config, DummyVecEnv([partial(_OnlySpaces, *both)]), "cpu", None)
    model.policy.load_state_dict(policy.network.state_dict())
    model.num_timesteps, model.exploration_rate = policy.step, policy.exploration_rate
    model.save(
        file := io.BytesIO(), exclude=[] if policy.exploration_rate else ["exploration_rate"]
    )
    if not policy.normalizer:
        return file.getvalue(), None
    normalizer = model.get_vec_normalize_env()
    each = normalizer.obs_rms
    for key, moments in (each if isinstance(each, dict) else {stored.WHOLE: each}).items():
        moments.mean, moments.count = policy.normalizer["means"][key], policy.step
        moments.var = policy.normalizer["deviations"][key] ** 2 - normalizer.epsilon
    return file.getvalue(), pickle.dumps(normalizer)
