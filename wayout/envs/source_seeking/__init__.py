"""The source-seeking task."""
