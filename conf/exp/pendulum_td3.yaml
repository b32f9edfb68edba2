# @package _global_
# TD3 swings Pendulum-v1 up and holds it.
defaults:
  - override /agent: td3

env:
  id: Pendulum-v1
agent:
  step_size: 3e-3
  discount: 0.98
  rho: 0.04
train:
  steps: 7000
  warmup_steps: 500
  batch_size: 100
eval:
  every: 1000
gate:
  min_return: -200
