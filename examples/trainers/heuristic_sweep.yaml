# rlpipe sweep examples/trainers/heuristic_sweep.yaml
config_dir: examples/trainers
base: [+exp=heuristic]
trials: 8
params:
  trainer.kwargs.lead: {low: 0.0, high: 1.0}
