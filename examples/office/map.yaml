# A made-up office, as a ROS map saver would write it.
image: map.pgm
resolution: 0.05
origin: [-2.0, -1.0, 0.0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.25
