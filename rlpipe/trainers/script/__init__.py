"""`trainer=script`: any program, unchanged."""
