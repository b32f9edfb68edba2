# DQN on CartPole: step size, discount, rho and the exploration schedule.
base: [+exp=cartpole_dqn, train.steps=24000, eval.episodes=10]
objective: area  # most good trials reach 500, so reward getting there sooner
trials: 60
params:
  agent.step_size: {low: 1e-4, high: 1e-2, log: true}
  agent.discount: {low: 0.9, high: 0.999}
  agent.rho: {low: 0.05, high: 1.0, log: true}
  exploration.schedule: {choices: [linear, exponential, cosine]}
  exploration.end: {low: 0.002, high: 0.2, log: true}
  exploration.decay: {low: 1000, high: 20000, log: true}
