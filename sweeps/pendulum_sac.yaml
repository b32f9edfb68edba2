# SAC on Pendulum: step size, discount and rho.
base: [+exp=pendulum_sac, eval.every=500]
objective: area
trials: 40
params:
  agent.step_size: {low: 3e-4, high: 3e-2, log: true}
  agent.discount: {low: 0.9, high: 0.999}
  agent.rho: {low: 0.002, high: 0.3, log: true}
