"""Converts a LaserScan to the scan that a lidar at the robot's centre would take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.observation import (
    MIN_VALID_FRACTION,
    build_observation,
    check_field_of_view,
)

from .parameters import Parameters
from .poses import Pose

# The rays of a centred scan. Their sectors subdivide the bins of the policy's features.
RAY_COUNT = 720
ANGLE_INCREMENT = math.tau / RAY_COUNT
ANGLE_MIN = -math.pi + ANGLE_INCREMENT / 2
# Readings this many rays apart, and within this distance, are taken to be of the same surface.
SMOOTHING_RAYS, SMOOTHING_DISTANCE = 3, 0.08


class Scan(NamedTuple):
    stamp: float
    frame: str
    ranges: Sequence[float] | np.ndarray
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float


class PointCloud(NamedTuple):
    """The valid readings of a scan, in the robot's frame at the time of the scan."""

    points: np.ndarray
    has_return: np.ndarray
    """False for the points of rays that met nothing, which are at the policy's range."""
    obstacles: np.ndarray
    """The points that have a return, with less noise."""


def convert_scan(
    scan: Scan, parameters: Parameters, field_of_view: float, max_range: float
) -> PointCloud:
    """Raises ValueError if `scan` is malformed, too narrow, or almost all invalid."""
    if not scan.range_max > scan.range_min >= 0:
        raise ValueError(
            f"expected 0 <= range_min < range_max, got {scan.range_min} and {scan.range_max}"
        )
    ranges = np.array(scan.ranges, np.float64)
    ranges[np.isfinite(ranges) & ((ranges < scan.range_min) | (ranges > scan.range_max))] = math.nan
    ranges[ranges == scan.range_max] = math.inf  # simulators and old drivers clip instead
    ranges[ranges == -math.inf] = max(scan.range_min, layout.MIN_RANGE)
    sign = -1 if parameters.lidar_upside_down else 1
    angles = parameters.lidar_yaw + sign * scan.angle_min, sign * scan.angle_increment
    observation = build_observation(ranges, *angles, max_range, (0, 0, 0), (0, 0))
    check_field_of_view(observation, field_of_view)

    ranges = observation[layout.RANGES :]
    if (is_valid := ranges > 0).mean() < MIN_VALID_FRACTION:
        raise ValueError(
            f"fewer than {MIN_VALID_FRACTION:.0%} of its readings are valid; the others are NaN, "
            "0, or outside range_min to range_max"
        )
    angle_min, angle_increment = observation[layout.ANGLE_MIN : layout.MAX_RANGE].tolist()
    bearings = angle_min + angle_increment * np.flatnonzero(is_valid)
    directions = np.stack([np.cos(bearings), np.sin(bearings)], 1)
    has_return = ranges[is_valid] < observation[layout.MAX_RANGE]
    position = parameters.lidar_x, parameters.lidar_y
    points = directions * ranges[is_valid, None] + position
    obstacles = directions * _smooth_ranges(ranges)[is_valid, None] + position
    return PointCloud(points, has_return, obstacles[has_return])


def project_point_cloud(cloud: PointCloud, scan_pose: Pose) -> np.ndarray:
    """Returns RAY_COUNT ranges, given the robot's pose at the scan relative to its current pose.

    A ray in whose sector no point lies is NaN.
    """
    x, y = scan_pose.transform_points(cloud.points).T
    distances = np.where(cloud.has_return, np.maximum(np.hypot(x, y), layout.MIN_RANGE), math.inf)
    indices = ((np.arctan2(y, x) + math.pi) / ANGLE_INCREMENT + 1e-3).astype(int) % RAY_COUNT
    ranges = np.full(RAY_COUNT, math.nan)
    np.fmin.at(ranges, indices, distances)
    return ranges


def _smooth_ranges(ranges: np.ndarray) -> np.ndarray:
    """Averages along surfaces but not across edges, so that a thin obstacle keeps its range."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(ranges, SMOOTHING_RAYS), 2 * SMOOTHING_RAYS + 1
    )
    is_similar = (windows > 0) & (np.abs(windows - ranges[:, None]) < SMOOTHING_DISTANCE)
    return (windows * is_similar).sum(1) / np.maximum(is_similar.sum(1), 1)
