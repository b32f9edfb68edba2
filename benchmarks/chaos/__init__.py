"""Checks that no crash loses or doubles anything. `writes` and `kills` are the two programs."""
