"""Gymnasium environments, as the agents see them."""
