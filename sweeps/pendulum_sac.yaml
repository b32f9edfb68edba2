# SAC on Pendulum: step size, discount and rho.
base: [+exp=pendulum_sac, train.steps=6000, eval.every=750, eval.episodes=10]
objective: area
trials: 20
confirm: {top: 3, seeds: 5}
params:
  agent.step_size: {low: 1e-3, high: 2e-2, log: true}
  agent.discount: {low: 0.93, high: 0.995}
  agent.rho: {low: 0.005, high: 0.2, log: true}
