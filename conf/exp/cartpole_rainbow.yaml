# @package _global_
# Rainbow balances CartPole-v1.
defaults:
  - override /agent: rainbow

env:
  id: CartPole-v1
agent:
  step_size: 1.5e-3
  target_sync_interval: 200
  n_step: 10
  atom_size: 21
  v_max: 100  # what a reward of 1 for ever is worth at discount 0.99
replay:
  capacity: 10000
train:
  steps: 60000
  warmup_steps: 500
  batch_size: 128
  frequency: 4
  log_frequency: 50
eval:
  every: 2000
  episodes: 25
early_stop:
  reward_threshold: 500
  confirmations: 1
gate:
  min_return: 475
