# rlpipe sweep examples/trainers/zoo_sweep.yaml --trust-code
config_dir: examples/trainers
base: [+exp=zoo, train.steps=20000]
trials: 12
params:
  trainer.kwargs.learning_rate: {low: 1e-4, high: 1e-2, log: true}
