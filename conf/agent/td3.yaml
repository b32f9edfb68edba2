# @package _global_
# Twin delayed DDPG, for bounded Box actions.
defaults:
  - override /exploration: gaussian

agent:
  name: td3
