"""Networks, the optimizer, and compilation of update functions."""
