# @package _global_
# Soft actor-critic, for bounded Box actions.
agent:
  name: sac
  target_sync_interval: 1
  rho: 0.005
