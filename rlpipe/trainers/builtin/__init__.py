"""The trainer for rlpipe's own agents, and the drivers that step their environments."""
