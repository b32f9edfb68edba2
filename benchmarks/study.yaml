# Plain DQN on CartPole, for the sweep benchmarks. It names no preset, so tuning one changes nothing.
base:
  - agent.step_size=2e-3
  - agent.target_sync_interval=100
  - exploration.decay=3000
  - train.steps=6000
  - train.warmup_steps=500
  - train.batch_size=128
  - eval.every=1000
  - early_stop.reward_threshold=500
  - early_stop.confirmations=1
objective: area
params:
  agent.step_size: {low: 1e-4, high: 1e-2, log: true}
  agent.discount: {low: 0.9, high: 0.999}
  agent.rho: {low: 0.05, high: 1.0, log: true}
  exploration.schedule: {choices: [linear, exponential, cosine]}
  exploration.end: {low: 0.002, high: 0.2, log: true}
  exploration.decay: {low: 1000, high: 6000, log: true}
