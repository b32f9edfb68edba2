# @package _global_
# DQN drives MountainCar-v0 up the hill.
defaults:
  - override /agent: dqn

env:
  id: MountainCar-v0
  normalize_observations: true  # the velocity is a thirtieth of the position's size
agent:
  step_size: 5.4e-3
  discount: 0.997
  double: true
  n_step: 15
  target_sync_interval: 700
replay:
  capacity: 10000
# Random actions undo a swing. Values that start too high do the exploring instead, and the
# high discount and slow target keep them too high for longer.
exploration:
  start: 0.09
  end: 0.003
  decay: 20000
train:
  steps: 120000
  batch_size: 128
  frequency: 4
  log_frequency: 50
eval:
  episodes: 50
early_stop:
  reward_threshold: -103
  confirmations: 1
gate:
  min_return: -115
