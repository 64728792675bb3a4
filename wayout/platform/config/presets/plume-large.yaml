# DS-MCTS on the larger case of the plume benchmark, with rare detections and a distant source.
base: plume
task:
  size: 53
  dispersion_length: 3
  emission_rate: 2
  first_hit: [0.83, 0.13, 0.04]
  max_steps: 2188
algorithm:
  hidden: [256, 128, 64]
  source_power: 0.7
  replay_size: 60000
  lr_decay_steps: 16384000
stop:
  steps: 16384000
evaluation:
  every_steps: 2048000
  final_episodes: 1000
