"""The RLlib base classes of all algorithms."""
