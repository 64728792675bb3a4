# Compares the paper's learning rate, 0.01, with lower ones, on three seeds each.
#   wayout sweep tune_configs/fire.yaml
base: fire-paper
seed: 100
stop:
  quality: {shortest_rate: 1}
sweep:
  seeds: 3
  metric: shortest_rate  # ties go to the trial that reached its score in fewer steps
  space:
    algorithm.lr: {grid: [0.01, 0.002, 0.0005]}
