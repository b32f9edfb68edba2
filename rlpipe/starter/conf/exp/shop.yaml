# @package _global_
# An agent learns to run a shop. `rlpipe train --config-dir conf +exp=shop --cfg job` shows every key.
defaults:
  - override /agent: auto  # chooses the algorithm and its settings. Any key that you set wins

env:
  id: shop:Shop-v0
  metrics: {profit: sum, waste: sum}  # any other number in `info` counts by its last value
train:
  steps: 10000
  log_frequency: 100
eval:
  metric: profit  # chooses the run's policy, and scores a sweep
  every: 2000
  episodes: 20
gate:
  require:
    profit: {min: 380}
    fill_rate: {min: 0.9}
    waste: {max: 15}
