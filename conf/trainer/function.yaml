# Your own training loop, as a Python function.
name: function
