# Plain DDPG on the paper's rewards: one critic, one-step targets, no shaping.
# The paper gives no learning settings; these are a reconstruction.
task:
  name: evacuation
algorithm:
  name: ddpg
  hidden: [128, 128]
  log_observations: 30
  envs_per_runner: 128
  rollout_steps: 8
  steps_per_update: 32
  batch_size: 128
  lr: 1e-3
  actor_lr: 1e-4
  gamma: 0.95
  tau: 0.01
  reward_scale: 0.02
  noise: 0.3
  replay_size: 1000000
  learning_starts: 10000
stop:
  steps: 3000000
  quality: {success_rate: 0.98}
evaluation:
  every_steps: 10240  # plain DDPG is unstable, so frequent validation is needed to save its best policy
  episodes: 500
