# The navigation policy for a TurtleBot3 Waffle, which is too slow to dodge people.
base: navigation
task:
  robot:
    radius: 0.2
    min_speed: -0.1
    max_speed: 0.26
    max_turn_rate: 1.8
    max_acceleration: 2.5
    max_angular_acceleration: 3.2
  lidar:
    rays: 360
    field_of_view: 360
    max_range: 3.5
  worlds: {clutter: 0.45, rooms: 0.5, crowd: 0.05, map: 0.5}
  clearance_shaping: 0.4
  anticipation_shaping: 0
algorithm:
  envs_per_runner: 128
  rollout_steps: 8
  lr_decay_steps: 1536000
  gamma: 0.98
  n_step: 8
stop:
  steps: 1536000
evaluation:
  every_steps: 512000
  episodes: 300
  final_episodes: 100
