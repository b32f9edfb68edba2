"""Turns a validated config into objects: environments, learners, agents and the trainer."""
