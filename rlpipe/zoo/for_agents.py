"""A recipe for one of rlpipe's own agents. What it has no key for is noted."""

import math
from typing import Any

from rlpipe.core.errors import ConfigError
from rlpipe.networks.spec import ACTIVATIONS
from rlpipe.zoo import recipes
from rlpipe.zoo.draft import Draft
from rlpipe.zoo.recipes import Rate

RECIPES: dict[str, type[recipes.PPO | recipes.OffPolicy]] = {
    "dqn": recipes.DQN,
    "ppo": recipes.PPO,
    "sac": recipes.SAC,
    "tqc": recipes.TQC,
    "td3": recipes.TD3,
    "ddpg": recipes.DDPG,
}
# SB3's `net_arch`, without a CNN and after one.
_WIDTHS: dict[str, tuple[list[int], list[int]]] = {
    **dict.fromkeys(("dqn", "ppo"), ([64, 64], [])),
    **dict.fromkeys(("sac", "tqc"), ([256, 256], [256, 256])),
    **dict.fromkeys(("td3", "ddpg"), ([400, 300], [256, 256])),
}
_CNN_FEATURES = 512
_DRIFT_THETA, _DRIFT_STEP = 0.15, 0.01  # of SB3's Ornstein-Uhlenbeck noise
# Arguments that rlpipe lacks, at the values with which SB3 does as rlpipe does.
_AS_HERE = {
    "use_sde": False,
    "optimize_memory_usage": False,
    "normalize_advantage": True,
    "vf_coef": 0.5,
    "clip_range_vf": None,
}
_INSTEAD = {
    "use_sde": "The agent draws new noise at each step, which may explore less. --sb3 has it.",
    "vf_coef": "The value has an optimiser of its own, and agent.critic_step_size.",
    "replay_buffer_class": "Replay is uniform. --sb3 has it.",
}


def add(draft: Draft, recipe: recipes.PPO | recipes.OffPolicy, agent: str) -> None:
    _set_rate(draft, "step_size", recipe.learning_rate)
    draft.values |= {"agent.discount": recipe.gamma, "train.batch_size": recipe.batch_size}
    rest = recipe.others | {f"policy_kwargs.{k}": x for k, x in recipe.policy_kwargs.others.items()}
    _add_networks(draft, recipe, agent)
    if isinstance(recipe, recipes.PPO):
        _add_ppo(draft, recipe, rest)
    else:
        _add_replay(draft, recipe)
    if isinstance(recipe, recipes.DQN):
        _add_dqn(draft, recipe)
    elif isinstance(recipe, recipes.SAC):
        _add_sac(draft, recipe, rest)
    elif isinstance(recipe, recipes.DDPG):
        _add_td3(draft, recipe)
    _add_noise(draft, recipe)
    as_here = _AS_HERE | {"policy_kwargs.n_critics": 1 if agent == "ddpg" else 2}
    for key, value in rest.items():
        if key not in as_here or value != as_here[key]:
            draft.leave_out(key, value, _INSTEAD.get(key, ""))


def _set_rate(draft: Draft, key: str, rate: Rate) -> None:
    draft.values[f"agent.{key}"] = rate.start
    if rate.falls:
        length = draft.values["train.steps"]
        draft.values[f"schedules.{key}"] = {"schedule": "linear", "end": 0, "decay": length}


def _add_networks(draft: Draft, recipe: recipes.Algorithm, agent: str) -> None:
    if recipe.policy.lower() not in ("mlppolicy", "cnnpolicy", "multiinputpolicy"):
        draft.leave_out("policy", recipe.policy)
    given, usual = recipe.policy_kwargs.net_arch, _WIDTHS[agent][recipe.has_cnn]
    hidden, critic = usual, usual
    if given is not None:
        hidden, critic = given.get("pi", []), given.get("vf" if agent == "ppo" else "qf", [])
    first = [_CNN_FEATURES] if recipe.has_cnn else []
    draft.values["agent.hidden"] = [*first, *hidden]
    if critic != hidden:
        if agent == "dqn":
            raise ConfigError("policy_kwargs.net_arch: DQN has one network, so it must be a list.")
        draft.values["agent.critic_hidden"] = [*first, *critic]
    if recipe.has_cnn:
        draft.values["agent.network"] = "cnn"
    named = recipe.policy_kwargs.activation_fn or ("Tanh" if agent == "ppo" and hidden else "ReLU")
    if (activation := named.rpartition(".")[2].lower()) in ACTIVATIONS:
        draft.values["agent.activation"] = activation
    else:
        draft.leave_out("policy_kwargs.activation_fn", named, "It is ReLU here.")


def _add_ppo(draft: Draft, recipe: recipes.PPO, rest: dict[str, Any]) -> None:
    rollout = recipe.n_steps * recipe.n_envs
    is_orthogonal = rest.pop("policy_kwargs.ortho_init", True)
    _set_rate(draft, "clip_range", recipe.clip_range)
    draft.values |= {
        "agent.init": "orthogonal" if is_orthogonal else "uniform",
        "agent.rollout_steps": rollout,
        "agent.epochs": recipe.n_epochs,
        "agent.gae_lambda": recipe.gae_lambda,
        "agent.entropy_weight": recipe.ent_coef,
        "agent.gradient_limit": recipe.max_grad_norm,
        "agent.target_kl": recipe.target_kl,
        "train.batch_size": min(recipe.batch_size, rollout),
    }
    if recipe.has_cnn:
        draft.values["agent.shared_encoder"] = rest.pop(
            "policy_kwargs.share_features_extractor", True
        )
    if "policy_kwargs.log_std_init" in rest and not rest.get("use_sde"):  # or it is that noise's
        draft.values["agent.initial_log_std"] = rest.pop("policy_kwargs.log_std_init")


def _add_replay(draft: Draft, recipe: recipes.OffPolicy) -> None:
    ticks, updates = recipe.train_freq, recipe.gradient_steps
    if isinstance(ticks, tuple):
        draft.leave_out("train_freq", list(ticks), "There is one update for each step.")
        if updates != -1:
            draft.leave_out("gradient_steps", updates)
        ticks, updates = 1, -1
    steps = ticks * recipe.n_envs  # SB3 counts a step of all its environments as one
    draft.values |= {
        "agent.rho": recipe.tau,
        "agent.n_step": recipe.n_steps,
        "agent.gradient_limit": None,
        "replay.capacity": recipe.buffer_size,
        "train.warmup_steps": recipe.learning_starts,
        "train.frequency": steps,
        "train.gradient_steps": steps if updates == -1 else updates,
    }


def _add_dqn(draft: Draft, recipe: recipes.DQN) -> None:
    draft.values |= {
        "agent.gradient_limit": recipe.max_grad_norm,
        "agent.target_sync_interval": recipe.target_update_interval,
        "exploration.start": recipe.exploration_initial_eps,
        "exploration.end": recipe.exploration_final_eps,
        "exploration.decay": max(round(recipe.exploration_fraction * recipe.n_timesteps), 1),
    }


def _add_sac(draft: Draft, recipe: recipes.SAC, rest: dict[str, Any]) -> None:
    # SB3 counts the interval anew in each round of updates, and always syncs at its first.
    updates = draft.values["train.gradient_steps"]
    syncs = math.ceil(updates / recipe.target_update_interval)
    draft.values |= {
        "agent.target_sync_unit": "update",
        "agent.target_sync_interval": round(updates / syncs),
    }
    if not isinstance(recipe.ent_coef, str):
        draft.values["agent.entropy_temperature"] = recipe.ent_coef
    else:
        draft.values["agent.target_entropy"] = recipe.target_entropy
        if first := recipe.ent_coef.partition("_")[2]:
            draft.values["agent.initial_temperature"] = float(first)
    if isinstance(recipe, recipes.TQC):
        draft.values["agent.quantiles"] = rest.pop("policy_kwargs.n_quantiles", 25)
        draft.values["agent.dropped_quantiles"] = recipe.top_quantiles_to_drop_per_net


def _add_td3(draft: Draft, recipe: recipes.DDPG) -> None:
    draft.groups["exploration"] = "none"
    draft.values["agent.target_sync_unit"] = "update"
    if isinstance(recipe, recipes.TD3):
        draft.values |= {
            "agent.target_sync_interval": recipe.policy_delay,
            "agent.policy_delay": recipe.policy_delay,
            "agent.target_noise": recipe.target_policy_noise,
            "agent.target_noise_clip": recipe.target_noise_clip,
        }


def _add_noise(draft: Draft, recipe: recipes.Algorithm) -> None:
    if not recipe.noise_type or recipe.noise_std is None:
        return
    if not isinstance(recipe, recipes.SAC | recipes.DDPG):
        raise ConfigError("noise_type: it is for SAC, TQC, TD3 and DDPG.")
    draft.groups["exploration"] = "gaussian"
    draft.values |= {"exploration.schedule": "constant", "exploration.start": recipe.noise_std}
    if recipe.noise_type == "ornstein_uhlenbeck":
        draft.groups["exploration"] = recipe.noise_type
        draft.values["exploration.start"] = round(recipe.noise_std * math.sqrt(_DRIFT_STEP), 12)
        draft.values["exploration.theta"] = _DRIFT_THETA * _DRIFT_STEP
