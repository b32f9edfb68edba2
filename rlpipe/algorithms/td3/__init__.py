"""TD3 (Fujimoto et al. 2018). With its three additions off, it is DDPG (Lillicrap et al. 2016)."""
