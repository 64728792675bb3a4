"""The maze task, and its variant with a local view."""
