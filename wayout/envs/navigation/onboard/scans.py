"""Reduces any scan to the nearest reading in each of a fixed set of bearing bins."""

import math

import numpy as np

from . import layout
from .jit import jit
from .motion import rotate_into

BIN_COUNT = 180
BIN_WIDTH = math.tau / BIN_COUNT
# Rows of a binned scan [4, BIN_COUNT]. A range of 0 means that the bin has no valid reading.
RANGE, POINT_X, POINT_Y, SCRATCH = range(4)
MEMORY_SECONDS, MEMORY_DISTANCE = 6.0, 1.2


@jit
def get_bin_index(bearing: float) -> int:
    """Bin 0 starts directly behind the robot. A ray on a boundary belongs to the later bin."""
    return math.floor((bearing + math.pi) / BIN_WIDTH + 1e-3) % BIN_COUNT


@jit
def bin_scan(observation: np.ndarray, scan: np.ndarray) -> None:
    """Writes the binned `scan`, whose points are in the robot's frame."""
    angle_min = float(observation[layout.ANGLE_MIN])
    increment = float(observation[layout.ANGLE_INCREMENT])
    scan[:] = 0.0
    # Readings are added between rays that are more than a bin apart, so that no bin stays empty.
    ranges, factor = observation[layout.RANGES :], max(math.ceil(increment / BIN_WIDTH - 0.01), 1)
    for sample in range((len(ranges) - 1) * factor + 1):
        distance, bearing = ranges[sample // factor], angle_min + sample * increment / factor
        if sample % factor:
            distance = _interpolate_range(
                distance, ranges[sample // factor + 1], sample % factor / factor
            )
        index = get_bin_index(bearing)
        if distance > 0 and not 0 < scan[RANGE, index] <= distance:
            scan[RANGE, index], scan[SCRATCH, index] = distance, bearing
    for index in range(BIN_COUNT):
        distance, bearing = scan[RANGE, index], scan[SCRATCH, index]
        if distance > 0:
            scan[POINT_X, index] = distance * math.cos(bearing)
            scan[POINT_Y, index] = distance * math.sin(bearing)


@jit
def _interpolate_range(first: float, second: float, fraction: float) -> float:
    """Follows a straight surface through two readings, unless there is an edge between them."""
    if 0 < max(first, second) < 1.3 * min(first, second):
        return 1 / ((1 - fraction) / first + fraction / second)
    return first if fraction <= 0.5 else second


@jit
def is_seen_free(bin_ranges: np.ndarray, x: float, y: float, margin: float) -> bool:
    """Whether the rays around a point in the scan's frame all pass it by more than `margin`."""
    index = get_bin_index(math.atan2(y, x))
    distance = math.sqrt(x * x + y * y) + margin
    return (
        bin_ranges[index] > distance
        and bin_ranges[index - 1] > distance
        and bin_ranges[(index + 1) % BIN_COUNT] > distance
    )


@jit
def fill_blind_bins(
    observation: np.ndarray, scan: np.ndarray, memory: np.ndarray, period: float, blind_angle: float
) -> None:
    """Fills the bins that have no reading with nearby points from earlier scans.

    `memory` [BIN_COUNT, 3] holds each bin's point in the frame of the pose, and the seconds until
    it is forgotten. It is updated from the result. Distant readings within `blind_angle` of the
    rear are dropped, since a policy that trained with a narrower lidar has never seen any.
    """
    x, y = float(observation[layout.X]), float(observation[layout.Y])
    cos, sin = math.cos(float(observation[layout.YAW])), math.sin(float(observation[layout.YAW]))
    for offset in range(int(blind_angle / BIN_WIDTH)):
        for index in (offset, BIN_COUNT - 1 - offset):
            if scan[RANGE, index] > MEMORY_DISTANCE:
                scan[RANGE, index] = 0.0
    lifetimes = scan[SCRATCH]
    lifetimes[:] = MEMORY_SECONDS
    for old in range(BIN_COUNT):
        if memory[old, 2] > 0:
            forward, left = rotate_into(memory[old, 0] - x, memory[old, 1] - y, cos, sin)
            index, distance = get_bin_index(math.atan2(left, forward)), math.hypot(forward, left)
            is_remembered = lifetimes[index] < MEMORY_SECONDS
            if scan[RANGE, index] == 0 or (is_remembered and distance < scan[RANGE, index]):
                scan[RANGE, index], lifetimes[index] = distance, memory[old, 2] - period - 1e-3
                scan[POINT_X, index], scan[POINT_Y, index] = forward, left
    for index in range(BIN_COUNT):
        offset_x, offset_y = rotate_into(scan[POINT_X, index], scan[POINT_Y, index], cos, -sin)
        memory[index, 0], memory[index, 1] = x + offset_x, y + offset_y
        memory[index, 2] = lifetimes[index] if 0 < scan[RANGE, index] < MEMORY_DISTANCE else 0.0
