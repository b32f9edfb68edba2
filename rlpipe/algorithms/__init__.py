"""A folder for each learning algorithm, and the base classes that they share."""
