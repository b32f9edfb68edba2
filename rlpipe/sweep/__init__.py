"""Optuna studies with several seeds a trial, and a winner confirmed on fresh ones."""
