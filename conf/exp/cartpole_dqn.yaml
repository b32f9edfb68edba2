# @package _global_
# DQN balances CartPole-v1.
defaults:
  - override /agent: dqn

env:
  id: CartPole-v1
agent:
  step_size: 2e-3
  target_sync_interval: 100
  double: true
  n_step: 3
exploration:
  decay: 3000
train:
  steps: 100000
  warmup_steps: 500
  batch_size: 128
  log_frequency: 50
# DQN's greedy policy comes and goes, so stop at the first that is flawless many times over.
eval:
  every: 2000
  episodes: 60
early_stop:
  reward_threshold: 500
  confirmations: 1
gate:
  min_return: 475
