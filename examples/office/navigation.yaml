base: navigation-turtlebot
task:
  map: map.yaml
  # The robot's footprint and limits, from its data sheet or its base controller's parameters.
  robot:
    radius: 0.2
    min_speed: -0.1
    max_speed: 0.5
    max_turn_rate: 1.8
    max_acceleration: 1.0
    max_angular_acceleration: 3.2
    control_rate: 10
  # From `ros2 topic echo --once /scan`.
  lidar:
    rays: 360
    field_of_view: 360
    max_range: 8
  goal_tolerance: 0.3
