"""The stages of a run, and the files that they write."""
