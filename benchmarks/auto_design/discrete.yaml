# The study behind auto's rules for Discrete actions. Random trials show each key's own effect.
base: [agent=auto, tracking.enabled=false, eval.episodes=10, gate.episodes=0, checkpoint.every=0]
tasks:
  - [env.id=Taxi-v4, train.steps=40000, eval.every=10000]
  - [env.id=FrozenLake8x8-v1, train.steps=40000, eval.every=10000]
  - [env.id=MountainCar-v0, train.steps=60000, eval.every=10000]
  - [env.id=LunarLander-v3, train.steps=60000, eval.every=15000]
  - - env.id=Hopper-v5
    - "env.wrappers=[{_target_:gymnasium.wrappers.DiscretizeAction,bins:2}]"
    - train.steps=20000
    - eval.every=5000
  - - env.id=minigrid:MiniGrid-LavaGapS5-v0
    - "env.wrappers=[{_target_:minigrid.wrappers.ImgObsWrapper},{_target_:gymnasium.wrappers.FlattenObservation}]"
    - train.steps=16000
    - eval.every=4000
  - [env.id=rlpipe.starter.shop:Shop, env.step_limit=28, train.steps=10000, eval.every=2500]
objective: area
sampler: random
racing: false
seeds: 1
trials: 28
confirm: {top: 0}
params:
  agent.step_size: {choices: [3e-4, 1e-3, 3e-3]}
  agent.n_step: {choices: [1, 3, 8]}
  agent.layer_norm: {choices: [false, true]}
  agent.hidden: {choices: [[64, 64], [128, 128]]}
  agent.dueling: {choices: [false, true]}
  agent.target_sync_interval: {choices: [30, 150, 600]}
  exploration.start: {choices: [0.2, 1.0]}
  exploration.end: {choices: [0.01, 0.1]}
  replay: {choices: [uniform, prioritized]}
