"""The implementations of `rlpipe.core.trainer.Trainer`."""
