# @package _global_
# Twin delayed DDPG, for bounded Box actions.
defaults:
  - override /exploration: gaussian

agent:
  name: td3
  target_sync_interval: 2
  rho: 0.005
