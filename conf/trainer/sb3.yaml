# Stable-Baselines3 or sb3-contrib. It needs the sb3 extra.
name: sb3
