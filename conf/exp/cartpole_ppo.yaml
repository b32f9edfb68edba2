# @package _global_
# PPO balances CartPole-v1.
defaults:
  - override /agent: ppo

env:
  id: CartPole-v1
agent:
  step_size: 3e-3
  rollout_steps: 256
  target_kl: null  # it stops as soon as it is solved
train:
  steps: 100000
  log_frequency: 50
eval:
  every: 2048
  episodes: 40
early_stop:
  reward_threshold: 500
  confirmations: 1
gate:
  min_return: 475
