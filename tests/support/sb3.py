"""Tiny runs of each Stable-Baselines3 algorithm."""

import random
from collections import defaultdict

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from support.training import tiny

BOX = "+env.kwargs.continuous=true"
BITS = ("env.id=stable_baselines3.common.envs:BitFlippingEnv", "+env.kwargs.n_bits=3")
NORMALIZED = ("env.normalize_observations=true", "env.normalize_rewards=true")


def options(algorithm, *more, **kwargs):
    kwargs = {"policy_kwargs.net_arch": "[8]", **kwargs}
    lines = (f"trainer.kwargs.{key}={value}" for key, value in kwargs.items())
    return ("trainer=sb3", f"trainer.algorithm={algorithm}", *lines, *more)


ON = {"n_steps": 3, "batch_size": 3, "n_epochs": 2}
OFF = {"learning_starts": 12, "batch_size": 8, "buffer_size": 40}
NOISE = "{type:ornstein_uhlenbeck,sigma:0.5}"
HER = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs.copy_info_dict": "true"}
LSTM = {"policy_kwargs.lstm_hidden_size": 4, "policy_kwargs.n_lstm_layers": 2}
CASES = {
    "PPO": options("PPO", *NORMALIZED, **ON, learning_rate="lin_1e-2"),
    "PPO-sde": options("PPO", BOX, **ON, use_sde="true", sde_sample_freq=2),
    "A2C": options("A2C", n_steps=3),
    "TRPO": options("TRPO", n_steps=3, batch_size=3, n_critic_updates=2, cg_max_steps=2),
    "MaskablePPO": options("MaskablePPO", "env.id=Taxi-v4", "env.step_limit=7", **ON),
    "RecurrentPPO": options("RecurrentPPO", **ON, **LSTM),
    "DQN": options("DQN", **OFF, train_freq=3, target_update_interval=7, exploration_fraction=0.8),
    "DQN-lean": options(
        "DQN",
        **OFF,
        optimize_memory_usage="true",
        **{"replay_buffer_kwargs.handle_timeout_termination": "false"},
    ),
    "QRDQN": options("QR-DQN", **OFF, n_steps=3, **{"policy_kwargs.n_quantiles": 4}),
    "SAC": options("SAC", BOX, *NORMALIZED, **OFF, train_freq=3),
    "TD3": options("TD3", BOX, **OFF, train_freq=3, action_noise=NOISE),
    "DDPG": options("DDPG", BOX, **OFF, train_freq=3, action_noise="{sigma:0.2}"),
    "TQC": options("TQC", BOX, **OFF, train_freq=3, use_sde="true"),
    "CrossQ": options("CrossQ", BOX, **OFF, train_freq=3),
    "HER": options("DQN", *BITS, **OFF, **HER),
    "subclass": options("support.sb3:Restless", **ON, shake=0.05),
}


def case(name, *overrides):
    return tiny(*CASES[name], *overrides)


class Restless(stable_baselines3.PPO):
    """Has a counter, a generator and a network of its own, all of which change what it learns."""

    def __init__(self, *arguments, shake=0.0, **named):
        super().__init__(*arguments, **named)
        self.shake, self.rounds, self.rng = shake, 0, np.random.default_rng(self.seed)
        self.drift = torch.nn.Linear(1, 1)

    def train(self):
        super().train()
        self.rounds += 1
        self.drift.bias.data += self.rng.normal()
        self.policy.action_net.bias.data[0] += self.shake * self.drift.bias.item() / self.rounds
        self.logger.record("mine/rounds", self.rounds)


class Hoarder(stable_baselines3.PPO):
    """Keeps state in each of Python's containers, and in each library's kind of generator."""

    def __init__(self, *arguments, **named):
        super().__init__(*arguments, **named)
        self.visits, self.seen = defaultdict(int), set()
        self.rngs = {0: random.Random(0), 1: np.random.RandomState(0)}
        self.torch_rng = torch.Generator().manual_seed(0)
        self.biases = {"action": self.policy.action_net.bias}

    def train(self):
        super().train()
        self.visits[self.num_timesteps] += 1
        self.seen.add(self.num_timesteps)
        draws = [rng.random() for rng in self.rngs.values()]
        draws.append(torch.rand((), generator=self.torch_rng).item())
        self.biases["action"].data[0] += sum(draws) / len(self.visits) / len(self.seen)


class LastSeen(stable_baselines3.DQN):
    def _store_transition(self, replay_buffer, *step):
        super()._store_transition(replay_buffer, *step)
        self.logger.record("mine/last_seen", replay_buffer.next_observations.max())


class Narrow(gym.Env):
    observation_space = gym.spaces.Discrete(3, dtype=np.int8)
    action_space = gym.spaces.MultiDiscrete([2, 3], np.int32)

    def reset(self, *, seed=None, options=None):
        return np.int8(0), {}

    def step(self, action):
        return np.int8(1), 1.0, True, False, {}


class Halved(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, observation_space.shape[0])

    def forward(self, observations):
        return observations / 2
