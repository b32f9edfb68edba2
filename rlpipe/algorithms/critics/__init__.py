"""The Q-networks that SAC, TQC, TD3 and DDPG share, which take the action as an input."""
