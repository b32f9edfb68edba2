# Tunes the shop for profit. A real study wants dozens of trials: raise `trials`, and repeat.
base: [+exp=shop, train.steps=6000]
config_dir: conf
dir: runs/tuning
trials: 4
seeds: 2
confirm: {top: 1, seeds: 3}
params:
  agent.step_size: {low: 2e-4, high: 5e-3, log: true}
  agent.discount: {low: 0.5, high: 0.95}
