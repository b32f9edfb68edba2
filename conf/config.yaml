# Keys and their defaults are in rlpipe/config/schema.py, and in each algorithm's options.py.
# Groups hold only what differs from them.
defaults:
  - rlpipe_schema
  - trainer: builtin
  - replay: uniform
  - exploration: none
  - agent: dqn
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The run folder is the record, so Hydra keeps none of its own.
hydra:
  output_subdir: null
  job:
    name: rlpipe
    chdir: false
  sweep:
    subdir: .
