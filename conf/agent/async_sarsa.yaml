# @package _global_
# Asynchronous one-step Sarsa, for Discrete actions.
defaults:
  - override /exploration: epsilon_greedy

agent:
  name: async_sarsa
train:
  warmup_steps: 0
