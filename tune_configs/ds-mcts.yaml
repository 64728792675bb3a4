# DS-MCTS on the source task: the tree search settings, and the reward that RAP learns to predict.
# Episode lengths differ by less than 5% between settings, so trials need many validation episodes.
base: source
stop:
  steps: 20480
algorithm:
  lr_decay_steps: 20480
evaluation:
  episodes: 1000
sweep:
  search: optuna
  trials: 16
  space:
    algorithm.depth: {integer: [1, 5]}
    algorithm.gamma: {uniform: [0.3, 0.9]}
    algorithm.uct_weight: {loguniform: [0.5, 8]}
    algorithm.alpha: {uniform: [0, 0.95]}  # the reward's weight on signal, relative to distance
