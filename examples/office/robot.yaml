base: evacuation
task:
  map: map.yaml
  exits: [[6.5, 0]]
  dangers:
    - rectangle: [[1.5, 1.6], [2.3, 2.1]]
  # The robot, and its lidar.
  radius: 0.15
  max_move: 0.3
  ray_count: 12
  ray_range: 8
  ray_noise: 0.02
stop:
  quality: {success_rate: 0.95}
evaluation:
  episodes: 300
