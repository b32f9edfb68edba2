# DQN on Acrobot: step size, discount, n-step returns, the target network and exploration.
base: [+exp=acrobot_dqn, train.steps=60000, eval.every=7500, eval.episodes=25]
trials: 24
seeds: 2
confirm: {top: 3, seeds: 3}
params:
  env.normalize_observations: {choices: [false, true]}
  agent.step_size: {low: 3e-4, high: 4e-3, log: true}
  agent.discount: {low: 0.97, high: 0.997}
  agent.n_step: {low: 2, high: 12}
  agent.target_sync_interval: {low: 100, high: 1000, log: true}
  agent.dueling: {choices: [false, true]}
  exploration.end: {low: 0.005, high: 0.15, log: true}
