"""Sweeps: a spec with a search space, run by Ray Tune."""
