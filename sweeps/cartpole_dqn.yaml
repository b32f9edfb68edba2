# DQN on CartPole: step size, discount, rho, n-step returns and the exploration schedule.
base: [+exp=cartpole_dqn, train.steps=10000, eval.every=1000, eval.episodes=5]
objective: area  # most good trials reach 500, so reward getting there sooner
trials: 40
seeds: 4
params:
  agent.step_size: {low: 3e-4, high: 1e-2, log: true}
  agent.discount: {low: 0.95, high: 0.999}
  agent.rho: {low: 0.1, high: 1.0, log: true}
  agent.n_step: {low: 1, high: 20}
  train.frequency: {low: 1, high: 4}
  exploration.schedule: {choices: [linear, exponential, cosine]}
  exploration.end: {low: 0.002, high: 0.2, log: true}
  exploration.decay: {low: 500, high: 10000, log: true}
