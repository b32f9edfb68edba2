"""`trainer=function`: the user's own training loop."""
