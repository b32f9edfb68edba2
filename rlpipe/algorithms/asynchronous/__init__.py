"""Asynchronous Q-learning and Sarsa (Mnih et al. 2016). They use DQN's learners, without replay."""
