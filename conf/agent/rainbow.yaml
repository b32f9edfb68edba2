# @package _global_
# DQN with every switch on and prioritised replay, for Discrete actions.
defaults:
  - override /replay: prioritized

agent:
  name: rainbow
