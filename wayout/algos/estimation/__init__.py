"""Per-episode state estimates that agents compute from their observations."""
