# DS-MCTS on the smaller case of a public odour-tracking benchmark (Loisy and Heinonen, 2023).
task:
  name: plume
algorithm:
  name: ds-mcts
  memory: plume
  simulations: 20
  training_simulations: 4  # depth 1: many cheap targets train better than a few accurate ones
  depth: 4
  backup: best
  gamma: 1
  uct_weight: 1
  hidden: [192, 128, 64]
  envs_per_runner: 512
  rollout_steps: 2
  epsilon: 0.1
  source_power: 0.6
  sap_every: 128
  sap_batch: 128
  sap_passes: 1
  sap_lr: 2e-3
  rap_every: 1024
  rap_batch: 256
  rap_passes: 2
  rap_lr: 1e-3
  lr_final_share: 0.01
  lr_decay_steps: 8192000
  replay_size: 30000
stop:
  steps: 8192000
evaluation:
  every_steps: 1024000
  episodes: 500
  final_episodes: 5000
  keep: last
resources:
  runners: 0
