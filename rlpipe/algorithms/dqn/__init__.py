"""Deep Q-learning (Mnih et al. 2015), with Rainbow's parts as switches (Hessel et al. 2018)."""
