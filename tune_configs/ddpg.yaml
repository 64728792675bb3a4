# DDPG on the evacuation task: random search, with each trial scored over two seeds.
# Add --map and --exit to tune for your own plan.
base: evacuation
stop:
  steps: 409600
algorithm:
  lr_decay_steps: 409600
sweep:
  search: random
  scheduler: asha
  asha: {grace_steps: 122880, reduction: 2}  # each rung stops the lower half of the trials
  trials: 24
  seeds: 2
  seconds: 3600  # limit for the whole sweep; extend it with `wayout resume DIR sweep.seconds=7200`
  space:
    algorithm.lr: {loguniform: [3e-4, 5e-3]}
    algorithm.gamma: {uniform: [0.85, 0.99]}
    algorithm.n_step: {integer: [1, 5]}
    algorithm.twin_critics: {choice: [false, true]}
    task.progress_shaping: {choice: [0, 10, 30]}  # task settings can be searched too
