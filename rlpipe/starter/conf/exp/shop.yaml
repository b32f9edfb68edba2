# @package _global_
# DQN runs a shop. `rlpipe train --config-dir conf +exp=shop --cfg job` shows every key.
defaults:
  - override /agent: dqn

env:
  id: shop:Shop-v0
  metrics: {profit: sum, waste: sum}  # any other number in `info` counts by its last value
agent:
  discount: 0.8
exploration:
  decay: 4000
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
