"""Tree search and path planners."""
