# @package _global_
# RL Zoo's own training script, from a virtual environment of its own.
#   python -m venv zoo && zoo/bin/pip install rl_zoo3 tensorboard
#   rlpipe train --config-dir examples/trainers +exp=zoo --trust-code
defaults:
  - override /trainer: script

trainer:
  command:
    - "{here}/zoo/bin/python"
    - -m
    - rl_zoo3.train
    - --env=${env.id}
    - --seed={seed}
    - --n-timesteps={steps}
    - --log-folder={out}
    - --tensorboard-log={out}
    - --num-threads=1
    - --hyperparams
    - learning_rate:{learning_rate}
  kwargs:
    algo: ppo  # no {algo} in the command, so it is appended as --algo ppo
    learning_rate: 0.001
  return_tag: rollout/ep_rew_mean
  policy_file: "{out}/{algo}/*/${env.id}.zip"
env:
  id: CartPole-v1
train:
  steps: 100000
gate:
  min_return: 475
