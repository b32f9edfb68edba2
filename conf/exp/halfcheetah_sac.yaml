# @package _global_
# SAC runs HalfCheetah-v5, for a million steps. It needs the mujoco extra.
defaults:
  - override /agent: sac

env:
  id: HalfCheetah-v5
agent:
  step_size: 7e-4
  hidden: [128, 128]
  rho: 0.01
replay:
  capacity: 1000000
train:
  steps: 1000000
  warmup_steps: 10000
  batch_size: 128
  log_frequency: 25
eval:
  every: 25000
  episodes: 5
checkpoint:
  every: 50000
gate:
  min_return: 6000
