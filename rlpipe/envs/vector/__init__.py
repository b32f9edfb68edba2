"""`env.vector=true`: one object that steps all the environments at once."""
