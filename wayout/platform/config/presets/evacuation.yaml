# DDPG that steers a robot to the exit on short routes, using only its range sensors.
task:
  name: evacuation
  progress_shaping: 15  # reward per metre of progress toward the exit, in training only
algorithm:
  name: ddpg
  hidden: [128, 128]
  layer_norm: true
  log_observations: 30
  envs_per_runner: 128
  rollout_steps: 8
  steps_per_update: 24
  batch_size: 256
  lr: 2e-3
  lr_final_share: 0.05
  lr_decay_steps: 1024000
  gamma: 0.96
  n_step: 4
  reward_scale: 0.02
  tau: 0.02
  policy_delay: 2
  target_noise: 0.1
  saturation_penalty: 1e-3
  noise: 0.5
  noise_min: 0.05
  replay_size: 500000
  learning_starts: 5000
stop:
  steps: 1024000
evaluation:
  every_steps: 20480
  episodes: 1000
