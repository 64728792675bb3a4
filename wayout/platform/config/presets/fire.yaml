# A rescue mission: learns a person detector, a search policy, and the routes to the person.
task:
  name: fire
  mission: true
  smoke: none  # or light, or heavy
algorithm:
  name: rescue
  sight: 3
  looks_per_step: 4
  detector_lr: 2e-3
  # The remaining settings are for the search policy's DQN. One step is one choice of direction.
  hidden: [128, 128]
  dueling: true
  envs_per_runner: 64
  rollout_steps: 4
  steps_per_update: 32
  batch_size: 128
  lr: 1e-3
  lr_final_share: 0.02
  lr_decay_steps: 358400
  n_step: 3
  reward_scale: 0.2
  target_every: 100
  epsilon_start: 0.5
  epsilon_end: 0.02
  epsilon_steps: 180000
stop:
  steps: 358400
evaluation:
  every_steps: 179200
  episodes: 500
  final_episodes: 500
resources:
  runners: 0  # sending camera views to another process is slower than rendering them
