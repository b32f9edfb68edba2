# @package _global_
# Deep Q-learning, for Discrete actions.
defaults:
  - override /exploration: epsilon_greedy

agent:
  name: dqn
