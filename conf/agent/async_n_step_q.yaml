# @package _global_
# Asynchronous n-step Q-learning, for Discrete actions.
defaults:
  - override /exploration: epsilon_greedy

agent:
  name: async_n_step_q
train:
  warmup_steps: 0
