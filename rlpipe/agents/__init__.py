"""What surrounds a learner: normalising, exploring, storing, and deciding when to update."""
