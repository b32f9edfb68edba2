"""Algorithms on the torch backend, and the parts that all backends share."""
