# The study behind auto's rules for Box actions. Random trials show each key's own effect.
base: [agent=auto, tracking.enabled=false, eval.episodes=4, gate.episodes=0, checkpoint.every=0]
tasks:
  - [env.id=Pendulum-v1, train.steps=3000, eval.every=750]
  - [env.id=LunarLanderContinuous-v3, train.steps=20000, eval.every=5000]
  - [env.id=Hopper-v5, train.steps=20000, eval.every=5000]
  - [env.id=HalfCheetah-v5, train.steps=20000, eval.every=5000]
  - [env.id=Pusher-v5, train.steps=12000, eval.every=3000]
objective: area
sampler: random
racing: false
seeds: 1
trials: 33
confirm: {top: 0}
params:
  agent.step_size: {choices: [3e-4, 1e-3, 3e-3]}
  agent.n_step: {choices: [1, 3]}
  agent.layer_norm: {choices: [false, true]}
  agent.hidden: {choices: [[64, 64], [128, 128]]}
  agent.rho: {choices: [0.01, 0.05]}
  agent.initial_temperature: {choices: [0.003, 0.03]}
  agent.dropped_quantiles: {choices: [1, 3]}
  agent.activation: {choices: [relu, elu]}
  train.batch_size: {choices: [64, 128]}
