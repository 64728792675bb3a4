"""Specs, runs, sweeps, tracking and the command line."""
