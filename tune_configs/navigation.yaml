# The navigation policy: Optuna searches the learner's settings and the balance of safety and speed.
# Trials are ranked on generated validation worlds. To test the winner on your own data, add
# task.scenarios=FILE or task.pedestrians=FILE.
base: navigation
stop:
  steps: 2048000
algorithm:
  lr_decay_steps: 2048000
evaluation:
  every_steps: 512000
sweep:
  search: optuna
  metric: success_rate  # or mean_seconds, which selects the fastest of the most successful trials
  scheduler: asha
  asha: {grace_steps: 512000, reduction: 2}
  trials: 24
  seconds: 7200  # limit for the whole sweep; extend it with `wayout resume DIR sweep.seconds=14400`
  space:
    algorithm.lr: {loguniform: [3e-4, 3e-3]}
    algorithm.gamma: {uniform: [0.94, 0.99]}
    task.collision_reward: {uniform: [-25, -8]}
    task.clearance_shaping: {uniform: [0.2, 1]}
