"""Builds an observation from a LaserScan, a pose and a path."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from . import layout
from .jit import jit
from .motion import rotate_into

MAX_RAY_COUNT = 100_000
# A scan with a smaller fraction of valid readings says too little to drive on.
MIN_VALID_FRACTION = 0.1
# A scan may fall short of a field of view by this angle, and by one ray, at each end.
FIELD_OF_VIEW_TOLERANCE = math.radians(2)


def build_observation(
    ranges: Sequence[float] | np.ndarray,
    angle_min: float,
    angle_increment: float,
    max_range: float,
    pose: Sequence[float],
    velocity: Sequence[float],
) -> np.ndarray:
    """Returns an observation that lacks only the path. Raises ValueError for a malformed input.

    `ranges` follow REP 117: inf is no return, -inf is too close to measure, and NaN is invalid.
    So is 0, which many drivers report instead of NaN.
    """
    ranges = np.asarray(ranges, np.float64)
    if ranges.ndim != 1 or not 2 <= len(ranges) <= MAX_RAY_COUNT:
        raise ValueError(
            f"ranges must be a list of 2 to {MAX_RAY_COUNT:,} values, got the shape {ranges.shape}"
        )
    for name, values, length in (("pose", pose, 3), ("velocity", velocity, 2)):
        if np.shape(values) != (length,) or not np.isfinite(values).all():
            raise ValueError(f"{name} must be {length} finite numbers, got {values}")
    if not (math.isfinite(angle_min) and 0 < abs(angle_increment) < math.inf):
        raise ValueError(
            f"angle_min must be finite and angle_increment finite and not 0, got {angle_min} and "
            f"{angle_increment}"
        )
    if angle_increment < 0:
        ranges, angle_increment = ranges[::-1], -angle_increment
        angle_min -= (len(ranges) - 1) * angle_increment
    if (span := (len(ranges) - 1) * angle_increment) > math.tau + FIELD_OF_VIEW_TOLERANCE:
        raise ValueError(
            f"the scan has the wrong length: {len(ranges):,} ranges at an angle_increment of "
            f"{angle_increment:g} rad span {math.degrees(span):.0f} degrees, more than a full turn"
        )
    observation = np.zeros(layout.RANGES + len(ranges), np.float32)
    observation[layout.X : layout.GOAL_X] = *pose, *velocity
    observation[layout.ANGLE_MIN : layout.PATH] = angle_min, angle_increment, max_range
    valid_ranges = np.where(ranges > 0, np.minimum(ranges, max_range), 0)
    observation[layout.RANGES :] = np.where(ranges == -math.inf, layout.MIN_RANGE, valid_ranges)
    return observation


def check_field_of_view(observation: np.ndarray, field_of_view: float) -> None:
    """Raises ValueError unless the scan covers `field_of_view`, centred on the heading."""
    first, increment = map(float, observation[layout.ANGLE_MIN : layout.MAX_RANGE])
    ray_count, tolerance = len(observation) - layout.RANGES, FIELD_OF_VIEW_TOLERANCE + increment
    span, first = (ray_count - 1) * increment, -(-first % math.tau)
    is_full_turn = span >= math.tau - 2 * tolerance
    if not is_full_turn and min(-first, first + span) < field_of_view / 2 - tolerance:
        half = math.degrees(field_of_view / 2)
        raise ValueError(
            f"the scan's field of view is too narrow: its {ray_count:,} ranges cover "
            f"{math.degrees(first):.0f} to {math.degrees(first + span):.0f} degrees, and the "
            f"policy needs {-half:.0f} to {half:.0f}. Check the scan's length and angle_increment, "
            "or train with this lidar's task.lidar.field_of_view"
        )


@jit
def write_path(
    observation: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    path: np.ndarray,
    goal_x: float,
    goal_y: float,
) -> None:
    """Writes the goal, and the path from the pose through the points `path` [n, 2] to the goal."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    observation[layout.GOAL_X], observation[layout.GOAL_Y] = rotate_into(
        goal_x - x, goal_y - y, cos, sin
    )
    observation[layout.HAS_PATH] = 1.0
    from_x, from_y, remaining, index = x, y, layout.PATH_SPACING, layout.PATH
    for vertex in range(len(path) + 1):
        to_x, to_y = (path[vertex, 0], path[vertex, 1]) if vertex < len(path) else (goal_x, goal_y)
        length = math.sqrt((to_x - from_x) ** 2 + (to_y - from_y) ** 2)
        while remaining <= length and index < layout.RANGES:
            fraction = remaining / length
            observation[index], observation[index + 1] = rotate_into(
                from_x + fraction * (to_x - from_x) - x,
                from_y + fraction * (to_y - from_y) - y,
                cos,
                sin,
            )
            remaining += layout.PATH_SPACING
            index += 2
        if index == layout.RANGES:
            return
        from_x, from_y, remaining = to_x, to_y, remaining - length
    observation[index : layout.RANGES : 2] = observation[layout.GOAL_X]
    observation[index + 1 : layout.RANGES : 2] = observation[layout.GOAL_Y]
