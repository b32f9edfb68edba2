# @package _global_
# Stable-Baselines3's PPO balances CartPole. It needs the sb3 extra.
defaults:
  - override /trainer: sb3

trainer:
  algorithm: PPO
  kwargs:  # by SB3's own names
    n_steps: 128
    batch_size: 128
    learning_rate: {schedule: linear, start: 2e-3, end: 0}
    policy_kwargs: {net_arch: [32, 32], activation_fn: Tanh}
env:
  id: CartPole-v1
  num_envs: 8
train:
  steps: 30000
  log_frequency: 100
gate:
  min_return: 450
