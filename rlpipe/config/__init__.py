"""Composes a config from Hydra overrides, and validates it. It builds nothing."""
