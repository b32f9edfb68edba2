# @package _global_
# TQC walks Walker2d-v5, in 300,000 steps. It needs the mujoco extra.
defaults:
  - override /agent: tqc

env:
  id: Walker2d-v5
  normalize_observations: true
  normalize_rewards: true
agent:
  step_size: 1e-3
  hidden: [128, 128]
  layer_norm: true
  rho: 0.01
  initial_temperature: 0.01
  n_step: 3
schedules:
  step_size: {end: 1e-4, decay: 300000}
replay:
  capacity: 300000
train:
  steps: 300000
  warmup_steps: 5000
  batch_size: 128
  log_frequency: 50
eval:
  every: 25000
checkpoint:
  every: 50000
gate:
  min_return: 2400
