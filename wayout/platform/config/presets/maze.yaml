# Double DQN that learns a shortest route from every cell of a grid plan.
task:
  name: maze
  progress_shaping: 1  # reward per cell of progress toward the exit, in training only
algorithm:
  name: dqn
  hidden: [32, 32]
  envs_per_runner: 1024
  rollout_steps: 4
  steps_per_update: 512
  batch_size: 512
  lr: 4e-3
  gamma: 0.5  # with shaping, the immediate reward identifies the best action
  replay_size: 500000
  prioritised: true
  epsilon_steps: 20000
  epsilon_end: 0.8  # near-greedy actions would rarely visit cells far from the exit
stop:
  steps: 50000000
  quality: {shortest_rate: 0.9995}
evaluation:
  every_steps: 204800
  episodes: 2000
resources:
  runners: 0  # sending samples to another process is slower than generating them
