# PPO on CartPole: step size, discount, and the length of a rollout.
base: [+exp=cartpole_ppo, train.steps=12288, eval.every=1024, eval.episodes=5]
objective: area
trials: 20
params:
  agent.step_size: {low: 3e-4, high: 1e-2, log: true}
  agent.discount: {low: 0.95, high: 0.999}
  agent.rollout_steps: {choices: [128, 256, 512, 1024]}
