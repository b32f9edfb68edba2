# @package _global_
# PPO drives Taxi-v4, taking only the actions that its mask allows.
defaults:
  - override /agent: ppo

env:
  id: Taxi-v4
  action_mask: true
  num_envs: 16
  normalize_rewards: true
agent:
  step_size: 3e-3
  discount: 0.97
  hidden: [64]
  epochs: 4
  entropy_weight: 0.02
train:
  steps: 300000
  batch_size: 256
  log_frequency: 500
eval:
  every: 8192
  episodes: 200
early_stop:
  reward_threshold: 7
  confirmations: 4
gate:
  min_return: 7
  episodes: 3000  # one lost fare costs 200, so it takes many to rule those out
