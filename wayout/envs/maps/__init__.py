"""Floor plans: readers, transforms, generators, ray casting and shortest paths."""
