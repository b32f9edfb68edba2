"""Ready-made studies, installed as `rlpipe.sweeps`."""
