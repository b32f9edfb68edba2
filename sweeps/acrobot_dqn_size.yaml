# DQN on Acrobot, at a longer budget: the network's size, and how much it learns from each step.
base: [+exp=acrobot_dqn, train.steps=100000, eval.every=12500, eval.episodes=40]
trials: 12
seeds: 2
rungs: 1
confirm: {top: 0}
params:
  agent.hidden: {choices: [[64, 64], [128, 128]]}
  agent.step_size: {low: 4e-4, high: 1.5e-3, log: true}
  agent.n_step: {low: 2, high: 6}
  train.frequency: {choices: [2, 4]}
  replay.capacity: {choices: [20000, 100000]}
  exploration.end: {choices: [0.01, 0.05, 0.1]}
