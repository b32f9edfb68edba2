# @package _global_
# A torch loop of one's own, on CartPole. Run it from the root of the repository.
defaults:
  - override /trainer: function

trainer:
  target: examples.trainers.reinforce:train
  kwargs:
    step_size: 0.005
env:
  id: CartPole-v1
train:
  steps: 50000
  log_frequency: 50
gate:
  min_return: 195
