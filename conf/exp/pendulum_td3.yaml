# @package _global_
# TD3 swings Pendulum-v1 up and holds it.
defaults:
  - override /agent: td3

env:
  id: Pendulum-v1
agent:
  step_size: 3e-3
  discount: 0.97
  rho: 0.1
train:
  steps: 8000
  warmup_steps: 1000
  batch_size: 100
eval:
  every: 2000
  episodes: 20
# Returns vary so much with the starting angle that 100 episodes would give a mean within only 15.
gate:
  min_return: -165
  episodes: 2000
