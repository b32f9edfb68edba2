"""The policy of a Stable-Baselines3 model. Importing these modules needs the sb3 extra."""
