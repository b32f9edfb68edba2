"""Whole operations on a run: train, continue, gate again, publish, export, sync."""
