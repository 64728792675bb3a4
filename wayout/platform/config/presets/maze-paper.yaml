# DQN on the 4x4 maze, with the paper's settings.
task:
  name: maze
algorithm:
  name: dqn
  hidden: [128, 128]
  double: false
  loss: mse
  lr: 1e-4
  gamma: 0.99
  replay_size: 10000
  batch_size: 64
  learning_starts: 64
  rollout_steps: 1
  steps_per_update: 1
  epsilon_start: 1.0
  epsilon_end: 0.01
  epsilon_episode_factor: 0.995
  target_every: 10
  target_unit: episodes
stop:
  episodes: 300
evaluation:
  every_steps: 250
  episodes: 20
resources:
  runners: 0  # a round of one step is too short to benefit from a remote runner
