"""Training and resuming one run."""
