# @package _global_
# PPO swings up a pendulum whose action is a Dict of a Discrete, a MultiBinary and a Box.
defaults:
  - override /agent: ppo

env:
  id: rlpipe/TwinMotorPendulum-v0
  num_envs: 8
  normalize_rewards: true
agent:
  discount: 0.95
train:
  steps: 120000
  batch_size: 128
  log_frequency: 80
eval:
  every: 20000
  episodes: 20
gate:
  min_return: -200
  episodes: 300
