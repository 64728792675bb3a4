"""Evaluation and comparison of agents."""
