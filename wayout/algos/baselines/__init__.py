"""Agents that need no training. `registry` lists them by name."""
