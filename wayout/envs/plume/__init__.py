"""The plume-tracking task."""
