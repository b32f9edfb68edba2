# @package _global_
# Deep deterministic policy gradient, for bounded Box actions.
defaults:
  - override /exploration: ornstein_uhlenbeck

agent:
  name: ddpg
  target_sync_interval: 1
  rho: 0.005
