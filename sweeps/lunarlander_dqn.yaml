# DQN on LunarLander: step size, discount, n-step returns and the target network.
base: [+exp=lunarlander_dqn, train.steps=60000, eval.every=15000, eval.episodes=10]
objective: area
trials: 14
seeds: 2
confirm: {top: 2, seeds: 3}
params:
  agent.step_size: {low: 4e-4, high: 3e-3, log: true}
  agent.discount: {low: 0.988, high: 0.998}
  agent.n_step: {low: 4, high: 16}
  agent.target_sync_interval: {low: 100, high: 800, log: true}
