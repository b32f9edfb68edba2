# @package _global_
# Soft actor-critic, for bounded Box actions.
agent:
  name: sac
