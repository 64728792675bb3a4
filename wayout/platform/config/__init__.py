"""Specs: the model, presets, loading and validation."""
