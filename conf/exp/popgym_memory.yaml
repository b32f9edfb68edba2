# @package _global_
# PPO with memory names the card from four turns ago, in POPGym. It needs the popgym extra.
defaults:
  - override /agent: ppo

env:
  id: popgym:popgym-RepeatPreviousEasy-v0
  num_envs: 8
  normalize_rewards: true
agent:
  memory: 32
  sequence_length: 16
  step_size: 3e-3
  discount: 0.5
  hidden: [64]
  rollout_steps: 1024
  target_kl: 0.05
train:
  steps: 100000
  batch_size: 256
  log_frequency: 200
eval:
  every: 4096
early_stop:
  reward_threshold: 0.98
  confirmations: 1
gate:
  min_return: 0.9
