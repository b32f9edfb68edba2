# @package _global_
# PPO with memory balances CartPole without seeing its velocities.
defaults:
  - override /agent: ppo

env:
  id: rlpipe/CartPoleNoVelocity-v0
  num_envs: 8
  normalize_observations: true
  normalize_rewards: true
agent:
  memory: 32
  sequence_length: 16
  step_size: 3e-3
  hidden: [64]
  rollout_steps: 1024
train:
  steps: 50000
  batch_size: 256
  log_frequency: 100
eval:
  every: 4096
  episodes: 20
early_stop:
  reward_threshold: 495
  confirmations: 1
gate:
  min_return: 450
