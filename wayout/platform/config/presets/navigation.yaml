# DDPG that drives a Clearpath Jackal to any goal through clutter and crowds, from its lidar.
task:
  name: navigation
algorithm:
  name: ddpg
  memory: navigation
  command_smoothing: 0.7
  hidden: [128, 128]
  layer_norm: true
  envs_per_runner: 256
  rollout_steps: 4
  steps_per_update: 64
  batch_size: 256
  lr: 2e-3
  actor_lr: 5e-4
  lr_final_share: 0.05
  lr_decay_steps: 7168000
  gamma: 0.97
  n_step: 5
  reward_scale: 0.15
  tau: 0.02
  policy_delay: 2
  target_noise: 0.1
  saturation_penalty: 4e-3
  noise: 0.25
  noise_min: 0.05
  replay_size: 1000000
  learning_starts: 10000
stop:
  steps: 7168000
evaluation:
  every_steps: 1024000
  episodes: 1000
  final_episodes: 100
