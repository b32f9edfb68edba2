"""`agent=auto`, which stands for the algorithm and the settings that suit an environment."""
