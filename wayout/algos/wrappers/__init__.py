"""Task-specific wrappers of the observations and actions of a network."""
