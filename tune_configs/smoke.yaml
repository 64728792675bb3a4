# Four short trials, to check that sweeps work on this machine or cluster. It takes about a minute.
base: evacuation  # a preset or another spec; the keys below override it
stop:
  steps: 204800
algorithm:
  lr_decay_steps: 204800
sweep:
  space:  # every key is a grid, so every combination is tried
    algorithm.lr: {grid: [3e-4, 2e-3]}
    task.progress_shaping: {grid: [0, 15]}
