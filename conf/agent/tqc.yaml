# @package _global_
# Truncated quantile critics: SAC with a distribution of returns, for bounded Box actions.
agent:
  name: tqc
