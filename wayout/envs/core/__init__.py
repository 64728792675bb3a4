"""Code that all tasks share: base classes, wrappers, random numbers and rendering."""
