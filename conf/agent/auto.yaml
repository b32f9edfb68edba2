# @package _global_
# Chooses the algorithm and its settings, from the environment's spaces and the budget.
agent:
  name: auto
