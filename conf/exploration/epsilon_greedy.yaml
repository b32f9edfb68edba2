# A random action, with a probability that follows the schedule.
name: epsilon_greedy
