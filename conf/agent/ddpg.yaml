# @package _global_
# Deep deterministic policy gradient, for bounded Box actions.
defaults:
  - override /exploration: ornstein_uhlenbeck

agent:
  name: ddpg
