# The study behind auto's rules for PPO, which it takes for actions of several parts.
base: [agent=auto, tracking.enabled=false, eval.episodes=4, gate.episodes=0, checkpoint.every=0]
tasks:
  - - env.id=Pendulum-v1
    - "env.wrappers=[{_target_:gymnasium.wrappers.DiscretizeAction,bins:5,multidiscrete:true}]"
    - train.steps=32000
    - eval.every=8000
  - - env.id=LunarLanderContinuous-v3
    - "env.wrappers=[{_target_:gymnasium.wrappers.DiscretizeAction,bins:4,multidiscrete:true}]"
    - train.steps=32000
    - eval.every=8000
  - - env.id=Hopper-v5
    - "env.wrappers=[{_target_:gymnasium.wrappers.DiscretizeAction,bins:3,multidiscrete:true}]"
    - train.steps=20000
    - eval.every=5000
objective: area
sampler: random
racing: false
seeds: 1
trials: 30
confirm: {top: 0}
params:
  agent.step_size: {choices: [3e-4, 1e-3, 3e-3]}
  agent.rollout_steps: {choices: [256, 1024]}
  agent.activation: {choices: [relu, tanh]}
  agent.layer_norm: {choices: [false, true]}
  agent.gae_lambda: {choices: [0.8, 0.95]}
  agent.entropy_weight: {choices: [0.0, 0.01]}
  agent.target_kl: {choices: [0.02, 0.06]}
