# DS-MCTS as in the paper: an LSTM prior (SAP), a dense reward model (RAP), a central source.
task:
  name: source
  source: [10, 10]
algorithm:
  name: ds-mcts
  simulations: 200
  depth: 4
  sap_every: 100
  sap_batch: 10
  sap_lr: 1e-4
  rap_every: 2000
  rap_batch: 50
  rap_lr: 1e-4
  # The paper does not specify these; they are a reconstruction.
  memory: window
  window: 8
  lstm_size: 32
  hidden: [64, 64]
  alpha: 0.02
  imagined_paths: 25
  rollout_steps: 20
stop:
  episodes: 100
evaluation:
  every_steps: 200
  episodes: 30
resources:
  runners: 0
