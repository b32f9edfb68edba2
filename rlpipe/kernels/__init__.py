"""Compiled building blocks of the fused backend. Nothing here knows any algorithm."""
