"""RLlib's built-in PPO, SAC and DQN, adapted to Wayout's trainer."""
