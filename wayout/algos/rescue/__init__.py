"""The rescue algorithm: a person detector, a coverage search trained by DQN, and learned routes."""
