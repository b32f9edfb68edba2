# @package _global_
# Asynchronous one-step Q-learning, for Discrete actions.
defaults:
  - override /exploration: epsilon_greedy

agent:
  name: async_q
train:
  warmup_steps: 0
