"""From Hydra overrides to validated settings, and from those to parts."""
