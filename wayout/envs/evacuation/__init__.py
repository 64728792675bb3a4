"""The evacuation task, and its variant with a spreading fire."""
