# @package _global_
# A rule, gated as a run. Run it from the root of the repository.
defaults:
  - override /trainer: fixed

trainer:
  target: examples.trainers.heuristics:follow_the_pole
  kwargs:
    lead: 0.5
env:
  id: CartPole-v1
gate:
  min_return: 195
