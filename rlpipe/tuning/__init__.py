"""Optuna sweeps, with several seeds per trial and the winner confirmed on fresh seeds."""
