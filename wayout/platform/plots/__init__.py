"""Plots that apply to every task and agent. Tasks and algorithms have their own `plots` modules."""
