# @package _global_
# DQN balances CartPole-v1.
defaults:
  - override /agent: dqn

env:
  id: CartPole-v1
agent:
  step_size: 2.3e-3
  hidden: [256, 256]
  gradient_limit: 10
  target_sync_interval: 256
exploration:
  end: 0.04
  decay: 8000
train:
  steps: 100000
  frequency: 256
  gradient_steps: 128
  log_frequency: 50
eval:
  every: 2048
  episodes: 20
early_stop:
  reward_threshold: 500
  confirmations: 1
gate:
  min_return: 475
