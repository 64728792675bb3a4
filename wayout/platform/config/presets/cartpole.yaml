# DQN on Gymnasium's CartPole: a template for any task with discrete actions.
task:
  name: CartPole-v1  # any Gymnasium id, or your_module:Id
algorithm:
  name: dqn
  hidden: [64, 64]
  envs_per_runner: 8
  rollout_steps: 8
  steps_per_update: 2
  batch_size: 128
  lr: 4e-3
  lr_final_share: 0.05
  lr_decay_steps: 50000
  gamma: 0.997  # a slow drift ends the episode only hundreds of steps later
  n_step: 5
  reward_scale: 0.03
  target_every: 50
  epsilon_steps: 8000
  epsilon_end: 0.04
stop:
  steps: 49920
  quality: {mean_return: 500}
evaluation:
  every_steps: 12480
  episodes: 1000  # enough to reject a policy that fails once in hundreds of episodes
resources:
  runners: 0
