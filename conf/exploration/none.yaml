# The agent acts by its own policy.
name: none
