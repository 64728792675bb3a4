"""The fire rescue task, and its camera."""
