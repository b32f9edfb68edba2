# @package _global_
# TQC runs Ant-v5, in 300,000 steps. It needs the mujoco extra.
defaults:
  - override /agent: tqc

env:
  id: Ant-v5
  kwargs: {include_cfrc_ext_in_observation: false}  # 27 numbers, as in v4, and not 105
  normalize_observations: true
  normalize_rewards: true
agent:
  step_size: 1e-3
  discount: 0.98
  hidden: [128, 128]
  critic_hidden: [256, 256]
  layer_norm: true
  rho: 0.005
  initial_temperature: 0.01
  target_entropy: -2
  n_step: 3
schedules:
  step_size: {end: 2e-4, decay: 300000}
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
  min_return: 2000
