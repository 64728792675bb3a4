"""Errors, settings validation and file formats that every other package uses."""
