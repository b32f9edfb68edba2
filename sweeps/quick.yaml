# A short DQN study on CartPole, for `make sweep`.
base: [+exp=cartpole_dqn, train.steps=12000, eval.every=1500, eval.episodes=10]
objective: area
trials: 24
seeds: 3
confirm: {top: 3, seeds: 6}
params:
  agent.step_size: {low: 3e-4, high: 1e-2, log: true}
  agent.discount: {low: 0.95, high: 0.999}
  agent.target_sync_interval: {low: 10, high: 500, log: true}
