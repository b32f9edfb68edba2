"""Playing policies and judging them: evaluations, early stopping, the gate and its interval."""
