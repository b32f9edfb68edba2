# @package _global_
# Deep Q-learning, for Discrete actions.
defaults:
  - override /exploration: epsilon_greedy

agent:
  name: dqn
  target_sync_interval: 250
  rho: 1.0
