# DQN on a grid plan: Optuna proposes settings, and ASHA stops low-ranked trials early.
# The built-in maze is too easy to distinguish settings, so pass your own plan:
#   wayout sweep tune_configs/dqn.yaml --map office.txt
base: maze
stop:
  steps: 1638400  # a trial also ends once it meets the preset's stop.quality
sweep:
  search: optuna
  scheduler: asha
  trials: 24
  metric: shortest_rate  # ties go to the trial that reached its score in fewer steps
  space:
    algorithm.lr: {loguniform: [3e-4, 1e-2]}
    algorithm.gamma: {uniform: [0.3, 0.95]}
    algorithm.n_step: {integer: [1, 3]}  # both ends are included
    algorithm.hidden: {choice: [[32, 32], [64, 64]]}
    algorithm.prioritised: {choice: [false, true]}
