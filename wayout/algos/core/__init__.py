"""Agents, policies, preprocessing and rollouts. Nothing here imports Ray."""
