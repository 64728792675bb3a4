/**:
  ros__parameters:
    # Whether cmd_vel is a TwistStamped rather than a Twist. Check with `ros2 topic info /cmd_vel`.
    stamped_cmd_vel: false

    # The scan's frame_id, if it is not the odometry's child_frame_id, and the lidar's pose in that
    # child frame, in metres and radians: see `ros2 run tf2_ros tf2_echo base_link LIDAR_FRAME`.
    lidar_frame: ""
    lidar_x: 0.0
    lidar_y: 0.0
    # The bearing of the ray whose angle is 0.
    lidar_yaw: 0.0
    lidar_upside_down: false

    # The robot brakes within this distance of the goal. Unit: m.
    goal_tolerance: $goal_tolerance
    # The robot brakes if the last scan or odometry is older than this. Unit: s.
    scan_timeout: $scan_timeout
    odom_timeout: $odom_timeout
    # With a goal in the map's frame, it brakes after this distance without a localization. Unit: m.
    max_dead_reckoning: 3.0
    # The time until the base executes a command, which lengthens the braking distance. Unit: s.
    command_delay: $command_delay
    # The robot brakes if it could not otherwise stop this far from every scan point. Unit: m.
    collision_margin: 0.01
