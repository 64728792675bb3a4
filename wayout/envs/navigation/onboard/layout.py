"""The robot's description, and the indices of an observation.

An observation is a float32 vector that describes its own scan, so any ray count can be read.

    X, Y, YAW           The pose, in a frame that is fixed during an episode.
    LINEAR, ANGULAR     The measured velocities.
    GOAL_X, GOAL_Y      The goal in the robot's frame, whose x is forward and y to the left.
    HAS_PATH            1 if the global planner has a path, and otherwise 0.
    ANGLE_MIN           The bearing of the first ray.
    ANGLE_INCREMENT     The positive angle between rays.
    MAX_RANGE           The reading of a ray that meets nothing.
    PATH                PATH_POINT_COUNT points (x, y) in the robot's frame, PATH_SPACING apart
                        along the path. The goal is repeated where the path ends sooner.
    RANGES              One range for each ray; 0 is an invalid reading.
"""

import math
from typing import NamedTuple

X, Y, YAW, LINEAR, ANGULAR, GOAL_X, GOAL_Y, HAS_PATH = range(8)
ANGLE_MIN, ANGLE_INCREMENT, MAX_RANGE, PATH = range(8, 12)
PATH_POINT_COUNT, PATH_SPACING = 16, 0.25
RANGES = PATH + 2 * PATH_POINT_COUNT
MIN_RANGE = 0.01


class Robot(NamedTuple):
    """A footprint and limits. The footprint is a rectangle if `radius` is 0, and else a disc."""

    half_length: float
    half_width: float
    radius: float
    min_speed: float
    max_speed: float
    max_turn_rate: float
    max_acceleration: float
    max_angular_acceleration: float
    period: float
    """The time between commands, in seconds."""

    @property
    def inscribed_radius(self) -> float:
        return min(self.half_length, self.half_width) + self.radius

    @property
    def circumscribed_radius(self) -> float:
        return math.hypot(self.half_length, self.half_width) + self.radius
