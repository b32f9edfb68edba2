# @package _global_
# PPO finds MiniGrid's key and door, from a Dict with an image. It needs the minigrid extra.
defaults:
  - override /agent: ppo

env:
  id: minigrid:MiniGrid-DoorKey-5x5-v0
  num_envs: 8
  wrappers:  # the mission is text, and always the same
    - {_target_: gymnasium.wrappers.FilterObservation, filter_keys: [direction, image]}
agent:
  hidden: [64]
  rollout_steps: 1024
  epochs: 4
  entropy_weight: 0.01
train:
  steps: 100000
  batch_size: 256
  log_frequency: 100
eval:
  every: 8192
  episodes: 20
early_stop:
  reward_threshold: 0.95
  confirmations: 2
gate:
  min_return: 0.9
