"""Hydra config groups, installed as `rlpipe.conf`."""
