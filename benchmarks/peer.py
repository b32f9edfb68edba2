"""Trains one workload with Stable-Baselines3 or SBX: peer.py LIBRARY WORKLOAD STEPS."""

import importlib
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import torch
import workloads as shared
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise


def main(library: str, name: str, steps: int) -> None:
    torch.set_num_threads(1)
    workload = shared.WORKLOADS[name]
    options = {
        "learning_rate": shared.STEP_SIZE,
        "gamma": shared.DISCOUNT,
        "batch_size": workload.batch_size,
        "policy_kwargs": {"net_arch": [workload.width] * 2},
        "seed": 0,
        "device": "cpu",
    }
    if workload.agent == "ppo":
        options |= {"n_steps": workload.rollout_steps // workload.envs, "n_epochs": workload.epochs}
        options["max_grad_norm"] = shared.GRADIENT_LIMIT
        options["policy_kwargs"]["activation_fn"] = torch.nn.ReLU
    else:
        options |= {
            "buffer_size": shared.CAPACITY,
            "learning_starts": shared.WARMUP_STEPS,
            "train_freq": workload.frequency,
            "gradient_steps": workload.gradient_steps,
            "tau": workload.rho,
        }
    if workload.agent == "td3":
        options["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, shared.ACTION_NOISE))
    if workload.agent == "dqn":
        options |= {
            "target_update_interval": workload.target_sync_interval,
            "exploration_final_eps": shared.EPSILON_END,
            "exploration_fraction": shared.EPSILON_DECAY / steps,
        }
        if library == "sb3":  # SBX's DQN does not clip
            options["max_grad_norm"] = shared.GRADIENT_LIMIT
    policy, env = "MlpPolicy", workload.env_id
    if workload.has_pixels:
        policy, options["policy_kwargs"] = "CnnPolicy", {}  # a shared Nature CNN, as it comes
    if workload.envs > 1:
        env = make_vec_env(partial(gym.make, workload.env_id), workload.envs)
    sb3 = "sb3_contrib" if workload.agent == "tqc" else "stable_baselines3"
    package = importlib.import_module({"sb3": sb3, "sbx": "sbx"}[library])
    algorithm = getattr(package, workload.agent.upper())
    algorithm(policy, env, **options).learn(steps)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
