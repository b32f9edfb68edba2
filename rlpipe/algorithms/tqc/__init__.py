"""Truncated quantile critics (Kuznetsov et al. 2020): SAC with critics of whole distributions."""
