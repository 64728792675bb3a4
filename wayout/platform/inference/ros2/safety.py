"""Braking within the acceleration limits, and the test of whether it would end in a collision."""

from __future__ import annotations

import math

import numpy as np

from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import advance_pose

Velocity = tuple[float, float]

SWEEP_SPACING, MAX_SWEEP_STEPS = 0.03, 200
# A point this deep in the footprint cannot be the noisy reading of an obstacle beside it.
CONTACT_DEPTH = 0.05


def compute_braking_time(robot: Robot, velocity: Velocity) -> float:
    linear, angular = velocity
    return max(abs(linear) / robot.max_acceleration, abs(angular) / robot.max_angular_acceleration)


def brake(robot: Robot, velocity: Velocity) -> Velocity:
    """Returns the velocity after one period of braking along the same arc."""
    braking_time = compute_braking_time(robot, velocity)
    if braking_time <= robot.period * (1 + 1e-6):  # rounding must not leave a residual velocity
        return 0.0, 0.0
    scale = 1 - robot.period / braking_time
    return velocity[0] * scale, velocity[1] * scale


def is_in_contact(robot: Robot, points: np.ndarray) -> bool:
    depth = min(CONTACT_DEPTH, robot.inscribed_radius / 2)
    return bool((_compute_signed_distances(robot, *points.T) < -depth).any())


def is_collision_imminent(
    robot: Robot,
    points: np.ndarray,
    velocity: Velocity,
    command: Velocity,
    delay: float,
    margin: float,
) -> bool:
    """Whether the footprint would come within `margin` of one of `points` [n, 2] before it stops.

    The robot keeps its measured `velocity` for `delay`, executes `command` for one period, and
    then brakes. It may move away from a point that is already within `margin`.
    """
    start = advance_pose(0.0, 0.0, 0.0, *velocity, delay)
    seconds = robot.period + compute_braking_time(robot, command) / 2
    reach = abs(velocity[0]) * delay + abs(command[0]) * seconds + robot.circumscribed_radius
    points = points[np.hypot(*points.T) <= reach + margin]
    sweep_length = (abs(command[0]) + abs(command[1]) * robot.circumscribed_radius) * seconds
    step_count = min(math.ceil(sweep_length / SWEEP_SPACING), MAX_SWEEP_STEPS)
    if not len(points) or not step_count:
        return False
    times = np.linspace(0.0, seconds, step_count + 1).tolist()
    x, y, yaw = np.array([advance_pose(*start, *command, time) for time in times]).T[:, :, None]
    offset_x, offset_y, cos, sin = points[:, 0] - x, points[:, 1] - y, np.cos(yaw), np.sin(yaw)
    distances = _compute_signed_distances(
        robot, offset_x * cos + offset_y * sin, offset_y * cos - offset_x * sin
    )
    return bool((distances.min(0) < np.minimum(distances[0] - 1e-6, margin)).any())


def _compute_signed_distances(robot: Robot, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Returns each point's distance to the footprint's edge, which is negative inside."""
    gap_x, gap_y = np.abs(x) - robot.half_length, np.abs(y) - robot.half_width
    outside = np.hypot(np.maximum(gap_x, 0.0), np.maximum(gap_y, 0.0))
    return outside + np.minimum(np.maximum(gap_x, gap_y), 0.0) - robot.radius
