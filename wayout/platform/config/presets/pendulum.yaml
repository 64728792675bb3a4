# DDPG on Gymnasium's Pendulum: a template for any task with continuous actions.
task:
  name: Pendulum-v1  # any Gymnasium id, or your_module:Id
algorithm:
  name: ddpg
  hidden: [64, 64]
  layer_norm: true
  envs_per_runner: 8
  rollout_steps: 4
  steps_per_update: 2
  batch_size: 128
  lr: 3e-3
  lr_final_share: 0.1
  lr_decay_steps: 20000
  gamma: 0.98
  n_step: 3
  reward_scale: 0.1
  tau: 0.02
  noise: 0.2
  saturation_penalty: 1e-3
stop:
  steps: 20000
evaluation:
  every_steps: 4000
  episodes: 50
resources:
  runners: 0
