"""A differential-drive robot with a lidar, which drives to a goal among obstacles and people."""
