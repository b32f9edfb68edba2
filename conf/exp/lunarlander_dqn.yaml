# @package _global_
# DQN lands LunarLander-v3. It needs the box2d extra.
defaults:
  - override /agent: dqn

env:
  id: LunarLander-v3
agent:
  step_size: 2e-3
  discount: 0.995
  target_sync_interval: 400
  hidden: [128, 128]
  double: true
  dueling: true
  n_step: 15
exploration:
  start: 0.5
  end: 0.05
  decay: 20000
train:
  steps: 300000
  batch_size: 128
  frequency: 4
  log_frequency: 50
eval:
  every: 10000
  episodes: 20
early_stop:
  reward_threshold: 240
  confirmations: 1
gate:
  min_return: 170
