# Residual DDPG on a planner, to reach an exit ahead of a fire with an unknown origin.
task:
  name: evacuation
  fire:
    speed: 0.46  # metres per step; the robot's maximum is 0.5
algorithm:
  name: ddpg
  memory: fire
  correction: 0.5
  hidden: [128, 128]
  layer_norm: true
  twin_critics: true
  envs_per_runner: 256
  rollout_steps: 4
  steps_per_update: 64
  batch_size: 256
  lr: 1e-3
  actor_lr: 2e-4
  lr_final_share: 0.05
  lr_decay_steps: 1024000
  gamma: 0.99
  n_step: 3
  reward_scale: 0.01
  tau: 0.02
  policy_delay: 2
  saturation_penalty: 0.05  # keeps the correction to the planner's action small
  noise: 0.5
  noise_min: 0.05
  replay_size: 1000000
  learning_starts: 20000
stop:
  steps: 1024000
evaluation:
  every_steps: 256000
  episodes: 2000
  final_episodes: 2000
resources:
  runners: 0
