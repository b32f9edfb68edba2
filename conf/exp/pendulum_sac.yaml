# @package _global_
# SAC swings Pendulum-v1 up and holds it.
defaults:
  - override /agent: sac

env:
  id: Pendulum-v1
agent:
  step_size: 5e-3
  discount: 0.98
  rho: 0.1
train:
  steps: 6000
  warmup_steps: 500
  batch_size: 100
eval:
  every: 1000
# Returns vary so much with the starting angle that 100 episodes would give a mean within only 15.
gate:
  min_return: -165
  episodes: 1000
