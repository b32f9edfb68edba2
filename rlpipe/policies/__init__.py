"""The implementations of `rlpipe.core.policy.Policy`, and how stored ones are loaded."""
