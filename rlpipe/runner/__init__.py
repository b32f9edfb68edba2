"""Whole operations on a run folder: train, gate again, load, sync."""
