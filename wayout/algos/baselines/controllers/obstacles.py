"""Turns a scan into obstacle points, and remembers those that leave the field of view."""

import math

import numpy as np

from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import compute_footprint_distance, rotate_into
from wayout.envs.navigation.onboard.scans import BIN_COUNT, get_bin_index

MAX_POINTS = 1024
# Adjacent returns are averaged into one point, which reduces their noise.
CLUSTER_WIDTH, CLUSTER_DEPTH = 0.035, 0.08
MEMORY_RANGE, MIN_PADDING = 2.0, 0.005
OBSTACLE_STATE = np.dtype(
    [
        ("points", np.float32, (2, MAX_POINTS)),  # x and y in the robot's frame
        ("count", np.int64),
        ("pose", float, 3),
    ]
)


@jit
def update_obstacles(robot: Robot, obstacles: np.void, observation: np.ndarray) -> None:
    """Replaces the points in the scan's field of view, and moves the others to the new frame."""
    _keep_unseen_points(robot, obstacles, observation)
    ranges, points, count = observation[layout.RANGES :], obstacles["points"], obstacles["count"]
    angle_min = float(observation[layout.ANGLE_MIN])
    increment = float(observation[layout.ANGLE_INCREMENT])
    max_range = observation[layout.MAX_RANGE] - CLUSTER_DEPTH
    min_width = len(ranges) // (MAX_POINTS - BIN_COUNT) * increment
    ray = 0
    while ray < len(ranges) and count < MAX_POINTS:
        first_ray, first_range = ray, float(ranges[ray])
        ray += 1
        if not 0 < first_range < max_range:
            continue
        width = max(CLUSTER_WIDTH / first_range, min_width)
        range_sum, ray_sum, size = first_range, first_ray, 1
        while ray < len(ranges) and (ray - first_ray) * increment <= width:
            if ranges[ray] > 0:
                if abs(ranges[ray] - range_sum / size) > CLUSTER_DEPTH:
                    break
                range_sum, ray_sum, size = range_sum + ranges[ray], ray_sum + ray, size + 1
            ray += 1
        bearing = angle_min + increment * ray_sum / size
        points[0, count] = range_sum / size * math.cos(bearing)
        points[1, count] = range_sum / size * math.sin(bearing)
        count += 1
    obstacles["count"] = count


@jit
def _keep_unseen_points(robot: Robot, obstacles: np.void, observation: np.ndarray) -> None:
    """Keeps the nearest old point in each bearing bin that the scan does not cover."""
    points, pose, yaw = obstacles["points"], obstacles["pose"], float(observation[layout.YAW])
    shift_x, shift_y = rotate_into(
        pose[0] - observation[layout.X],
        pose[1] - observation[layout.Y],
        math.cos(yaw),
        math.sin(yaw),
    )
    cos, sin = math.cos(yaw - pose[2]), math.sin(yaw - pose[2])
    span = (len(observation) - layout.RANGES) * observation[layout.ANGLE_INCREMENT]
    center = observation[layout.ANGLE_MIN] + span / 2
    center_x, center_y, edge_cos = math.cos(center), math.sin(center), math.cos(span / 2)
    nearest = np.full((BIN_COUNT, 3), MEMORY_RANGE)  # distance, x, y
    for index in range(obstacles["count"]):
        x, y = rotate_into(float(points[0, index]), float(points[1, index]), cos, sin)
        x, y = x + shift_x, y + shift_y
        distance = math.sqrt(x * x + y * y)
        is_unseen = x * center_x + y * center_y < distance * edge_cos
        if is_unseen and compute_footprint_distance(robot, x, y) > 0:
            row = nearest[get_bin_index(math.atan2(y, x))]
            if distance < row[0]:
                row[0], row[1], row[2] = distance, x, y
    count = 0
    for row in nearest:
        if row[0] < MEMORY_RANGE:
            points[0, count], points[1, count] = row[1], row[2]
            count += 1
    obstacles["count"] = count
    pose[0], pose[1], pose[2] = observation[layout.X], observation[layout.Y], yaw


@jit
def limit_padding(padding: float, clearance: float) -> float:
    """Returns a padding below the current `clearance`, so that the robot can always move away."""
    return min(padding, max(clearance - MIN_PADDING, MIN_PADDING))


@jit
def compute_clearance(robot: Robot, obstacles: np.void, x: float, y: float, yaw: float) -> float:
    """Returns the distance from the footprint at a pose to the nearest point."""
    points, cos, sin, clearance = obstacles["points"], math.cos(yaw), math.sin(yaw), math.inf
    for index in range(obstacles["count"]):
        forward, left = rotate_into(points[0, index] - x, points[1, index] - y, cos, sin)
        clearance = min(clearance, compute_footprint_distance(robot, forward, left))
    return clearance
