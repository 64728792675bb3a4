# DQN on the task that beacon_task.py registers.
name: beacon
task:
  name: beacon
algorithm:
  name: dqn
  hidden: [16]
  envs_per_runner: 16
  rollout_steps: 8
  steps_per_update: 8
  learning_starts: 256
  lr: 0.01
  gamma: 0.1
stop:
  steps: 2048
evaluation:
  episodes: 20
  final_episodes: 50
resources:
  runners: 0
