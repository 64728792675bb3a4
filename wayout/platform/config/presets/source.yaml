# DS-MCTS that finds a hidden source, by tree search over a learned belief about its position.
task:
  name: source
algorithm:
  name: ds-mcts
  memory: belief
  simulations: 200
  depth: 4
  backup: best
  gamma: 0.7
  uct_weight: 2
  hidden: [64, 64]
  envs_per_runner: 64
  rollout_steps: 4
  alpha: 0.7
  label_distance: route
  reward_scale: 0.2
  imagined_paths: 4
  sap_every: 256
  sap_batch: 128
  sap_lr: 2e-3
  rap_every: 1024
  rap_batch: 256
  rap_lr: 2e-3
  lr_final_share: 0.02
  lr_decay_steps: 40960
  replay_size: 100000
stop:
  steps: 40960
evaluation:
  every_steps: 20480
  episodes: 200
