"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv 1812.05905)."""
