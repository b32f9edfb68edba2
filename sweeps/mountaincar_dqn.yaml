# DQN on MountainCar: step size, discount, n-step returns, the target network and exploration.
base: [+exp=mountaincar_dqn, train.steps=40000, eval.episodes=10]
objective: area  # a seed that finds the goal late, or never, costs most
trials: 24
seeds: 4
confirm: {top: 3, seeds: 6}
params:
  agent.step_size: {low: 1e-3, high: 8e-3, log: true}
  agent.discount: {low: 0.96, high: 0.997}
  agent.n_step: {low: 3, high: 16}
  agent.target_sync_interval: {low: 100, high: 1500, log: true}
  exploration.start: {low: 0.02, high: 0.5, log: true}
  exploration.end: {low: 0.002, high: 0.1, log: true}
