"""Deep deterministic policy gradient, for continuous actions; TD3 is a setting."""
