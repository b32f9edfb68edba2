"""Makes `trainer=sb3` around a model, and refuses an environment that SB3 cannot train in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium import spaces

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.core.trainer import TrainerInfo
from rlpipe.envs.make import Env
from rlpipe.envs.masks import PLACES, find_mask
from rlpipe.envs.optional_hooks import episode_split
from rlpipe.envs.spaces import leaves
from rlpipe.networks.mlp import weights_of
from rlpipe.policies.sb3 import policy as stored
from rlpipe.policies.sb3.policy import SB3Policy
from rlpipe.runner.assembly import sb3_arguments
from rlpipe.runner.assembly.backend import thread_limit, torch_device
from rlpipe.runner.assembly.sb3_model import make_model
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.trainers.sb3.trainer import SB3Trainer
from rlpipe.trainers.sb3.vec_env import RunEnvs


def sb3_trainer(setup: Setup) -> SB3Trainer:
    config, seed, environments, cleanup, *_ = setup
    if not config.train.steps:
        raise ConfigError("trainer=sb3 needs train.steps, which is SB3's total_timesteps.")
    main, count = environments.main, config.env.num_envs
    _refuse_unfit_spaces(main)
    cleanup.enter_context(thread_limit("torch", config.threads))
    each: Sequence[Env]
    if config.env.subprocess:
        each = environments.in_subprocesses()
    else:
        each = [main, *(cleanup.enter_context(environments.training()) for _ in range(count - 1))]
    envs = RunEnvs(each, seed, config.env.metrics, config.env.reward_clip)
    device = torch_device(config.device)
    model = make_model(config, envs, device, seed)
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


def _refuse_unfit_spaces(env: Env) -> None:
    """Those on which SB3 would crash or go wrong, rather than say that it cannot take them."""
    for space in (env.observation_space, env.action_space):
        for path, part in leaves(space):
            if len(path) > 1:
                wanted = "spaces that are not nested"
            elif isinstance(part, spaces.Discrete | spaces.MultiDiscrete) and part.start.any():
                wanted = "spaces that start at 0"
            elif isinstance(part, spaces.MultiDiscrete) and len(part.shape) > 1:
                wanted = "a MultiDiscrete with one axis"
            elif isinstance(part, spaces.Box) and not part.shape and space is not env.action_space:
                wanted = "observations in a Box with at least one axis"
            else:
                continue
            raise ConfigError(f"trainer=sb3 takes only {wanted}, and not {space}.")


def _refuse_what_the_environment_lacks(model: Any, env: Env, wants_masks: bool) -> None:
    name = type(model).__name__
    needs_masks = stored.takes_masks(model.policy)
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
        weights=weights_of(model.policy),
        observation_space=stored.describe_for_sb3(model.observation_space),
        action_space=stored.describe_for_sb3(model.action_space),
        normalizer=stored.normalizer_of(model.get_vec_normalize_env()),
        seen_space=stored.describe_for_sb3(env.observation_space),
        exploration_rate=float(getattr(model, "exploration_final_eps", 0)),
        trained_on=sorted(episode_split(env).training),
    )
    return replace(policy, trusted=policy.foreign_code)
