# Population-based training: a low-ranked trial copies the networks and replay buffer of a
# high-ranked one, and perturbs its settings. Only settings that can change during training
# may be searched.
base: evacuation
stop:
  steps: 614400
algorithm:
  lr_decay_steps: 614400
sweep:
  scheduler: pbt
  pbt: {every_steps: 81920}
  trials: 6  # the population size; with fewer CPUs, the trials are time-sliced
  space:
    algorithm.lr: {loguniform: [1e-4, 5e-3]}
    algorithm.noise: {uniform: [0.1, 0.8]}
    algorithm.n_step: {integer: [1, 5]}
