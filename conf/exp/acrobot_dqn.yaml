# @package _global_
# DQN swings Acrobot-v1 up.
defaults:
  - override /agent: dqn

env:
  id: Acrobot-v1
agent:
  step_size: 1.2e-3
  discount: 0.983
  hidden: [128, 128]
  target_sync_interval: 500
  double: true
  dueling: true
  n_step: 2
exploration:
  start: 0.3
  end: 0.1
train:
  steps: 120000
  batch_size: 128
  frequency: 2
  log_frequency: 50
eval:
  every: 10000
  episodes: 60
early_stop:
  reward_threshold: -76
  confirmations: 1
gate:
  min_return: -90
  episodes: 300  # a rare long episode moves the mean of fewer by several points
