# Transitions with large errors are sampled more often.
name: prioritized
