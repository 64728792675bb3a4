"""The replay buffer, losses and learner that DQN and DDPG share."""
