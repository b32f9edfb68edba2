"""The description of a network that is stored with a policy, and torch modules made from it."""
