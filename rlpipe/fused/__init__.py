"""The compiled CPU backend: a whole update in one Numba call, with the torch learners' state."""
