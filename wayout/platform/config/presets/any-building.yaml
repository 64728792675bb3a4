# DQN that finds a goal in unseen buildings, from an 11 x 11 local view and an occupancy map.
task:
  name: maze
  view: 11
  progress_shaping: 1  # reward per cell of progress toward the goal, in training only
algorithm:
  name: dqn
  memory: map
  cautions: [1, 5, 2.5]
  hidden: [128, 128]
  dueling: true
  loss: mse
  envs_per_runner: 128
  rollout_steps: 8
  steps_per_update: 64
  batch_size: 256
  lr: 1e-3
  lr_final_share: 0.02
  lr_decay_steps: 2560000
  gamma: 0.5
  reward_scale: 0.5
  replay_size: 1000000
  target_every: 200
  epsilon_steps: 100000
  epsilon_end: 0.1
stop:
  steps: 2560000
evaluation:
  every_steps: 320000
  episodes: 200
  keep: last
resources:
  runners: 0
