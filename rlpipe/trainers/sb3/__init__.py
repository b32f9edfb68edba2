"""`trainer=sb3`: unmodified Stable-Baselines3 and sb3-contrib, with exact resume."""
