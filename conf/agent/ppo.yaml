# @package _global_
# Proximal policy optimisation, for discrete, bounded Box and mixed actions.
agent:
  name: ppo
train:
  warmup_steps: 0
