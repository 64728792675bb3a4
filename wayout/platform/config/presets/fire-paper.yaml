# Double DQN that learns the route to a trapped person from camera frames, as in the paper.
task:
  name: fire
algorithm:
  name: dqn
  double: true
  hidden: [100]
  lr: 5e-4
  gamma: 0.9
  epsilon_start: 0.2
  epsilon_end: 0.2
  replay_size: 200000
  learning_starts: 20
  # The paper does not specify these; they are a reconstruction.
  conv: [[16, 5, 5], [32, 4, 2]]  # channels, kernel, stride
  stacked_frames: true
  batch_size: 32
  envs_per_runner: 16
  rollout_steps: 2
  steps_per_update: 8
  target_every: 50
stop:
  steps: 64000
evaluation:
  every_steps: 4000
  episodes: 20
  final_episodes: 500
resources:
  runners: 0  # sending frames to another process is slower than rendering them
