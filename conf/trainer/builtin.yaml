# rlpipe's own agents.
name: builtin
