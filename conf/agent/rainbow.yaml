# @package _global_
# DQN with every switch on and prioritised replay, for Discrete actions.
defaults:
  - override /replay: prioritized

agent:
  name: rainbow
  target_sync_interval: 250
  rho: 1.0
  double: true
  dueling: true
  noisy: true
  categorical: true
  n_step: 3
