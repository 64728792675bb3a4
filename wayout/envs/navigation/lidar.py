"""The simulated lidar: the grid's ray caster, boxes and people, and then noise."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numba
import numpy as np

from wayout.envs.core.rng import sample_uniform
from wayout.envs.maps.floor_plan import DANGER, HIDDEN_WALL, UNKNOWN, WALL, make_kind_mask
from wayout.envs.maps.ray_casting import RAY, cast_rays, init_ray
from wayout.envs.navigation.collision import PERSON_RADIUS
from wayout.envs.navigation.onboard.layout import MIN_RANGE
from wayout.envs.navigation.onboard.motion import rotate_into

# Danger zones stop rays too, as a costmap's keep-out zones would: every controller avoids them.
OBSTACLES = make_kind_mask(DANGER, HIDDEN_WALL, UNKNOWN, WALL)
# Sampling from equally likely quantiles is five times as fast as the Box-Muller transform.
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 4096) for k in range(4096)], "f4")


class Lidar(NamedTuple):
    angle_min: float
    angle_increment: float
    max_range: float
    cosines: np.ndarray
    sines: np.ndarray
    rays: np.ndarray
    """Scratch records for the ray caster."""


def make_lidar(angles: np.ndarray, max_range: float) -> Lidar:
    geometry = float(angles[0]), float(angles[1] - angles[0]), float(max_range)
    return Lidar(*geometry, np.cos(angles), np.sin(angles), np.zeros(len(angles), RAY))


@numba.njit(cache=True, error_model="numpy")
def scan_grid(
    lidar: Lidar,
    grid: np.ndarray,
    cell_size: float,
    pose: tuple[float, float, float],
    stop_mask: int,
    ranges: np.ndarray,
) -> None:
    """Writes the ranges to the cells of `grid` whose kinds are in `stop_mask`."""
    ranges[:] = lidar.max_range
    if not grid.size:
        return
    x, y, rays = pose[0] / cell_size + 1, pose[1] / cell_size + 1, lidar.rays
    cos, sin, max_distance = math.cos(pose[2]), math.sin(pose[2]), lidar.max_range / cell_size
    for index in range(len(rays)):
        direction_x, direction_y = rotate_into(lidar.cosines[index], lidar.sines[index], cos, -sin)
        init_ray(rays[index], grid, x, y, direction_x, -direction_y, max_distance)
    cast_rays(grid, rays, stop_mask, 0)
    for index in range(len(rays)):
        if rays[index].hit_distance < max_distance:
            ranges[index] = rays[index].hit_distance * cell_size


@numba.njit(cache=True, error_model="numpy")
def _get_ray_span(lidar: Lidar, x: float, y: float, radius: float) -> tuple[float, float]:
    """Returns the fractional ray indices between which a disc in the robot's frame can be hit."""
    tangent_squared = x * x + y * y - radius * radius
    half_angle = math.pi
    if tangent_squared > 0:  # a tangent bounds its angle
        half_angle = min(radius / math.sqrt(tangent_squared), math.pi / 2)
    bearing = math.atan2(y, x) - lidar.angle_min
    return (bearing - half_angle) / lidar.angle_increment, (
        bearing + half_angle
    ) / lidar.angle_increment


@numba.njit(cache=True, error_model="numpy")
def scan_objects(
    lidar: Lidar,
    boxes: np.ndarray,
    people: np.ndarray,
    pose: tuple[float, float, float],
    ranges: np.ndarray,
) -> None:
    """Shortens the `ranges` of the rays that meet a box or a person."""
    cos, sin, turn = math.cos(pose[2]), math.sin(pose[2]), math.tau / lidar.angle_increment
    for index in range(len(boxes) + len(people)):
        is_box = index < len(boxes)
        if is_box:
            x, y = boxes[index, 0], boxes[index, 1]
            radius = math.sqrt(boxes[index, 2] ** 2 + boxes[index, 3] ** 2)
        else:
            x, y = people[index - len(boxes), 0], people[index - len(boxes), 1]
            radius = PERSON_RADIUS
        x, y = rotate_into(x - pose[0], y - pose[1], cos, sin)
        if x * x + y * y > (lidar.max_range + radius) ** 2:
            continue
        low, high = _get_ray_span(lidar, x, y, radius)
        for shift in (-turn, 0.0, turn):
            first, end = max(math.ceil(low + shift), 0), math.floor(high + shift) + 1
            for ray in range(first, min(end, len(ranges))):
                direction = lidar.cosines[ray], lidar.sines[ray]
                if is_box:
                    yaw = rotate_into(boxes[index, 4], boxes[index, 5], cos, sin)
                    distance = _intersect_box(
                        direction, x, y, boxes[index, 2], boxes[index, 3], yaw
                    )
                else:
                    distance = _intersect_disc(direction, x, y, radius)
                ranges[ray] = min(ranges[ray], max(distance, MIN_RANGE))


@numba.njit(cache=True)
def _intersect_disc(direction: tuple[float, float], x: float, y: float, radius: float) -> float:
    along, across = rotate_into(x, y, direction[0], direction[1])
    if abs(across) > radius:
        return math.inf
    half_chord = math.sqrt(radius * radius - across * across)
    return along - half_chord if along + half_chord > 0 else math.inf


@numba.njit(cache=True, error_model="numpy")
def _intersect_box(
    direction: tuple[float, float],
    x: float,
    y: float,
    half_length: float,
    half_width: float,
    yaw: tuple[float, float],
) -> float:
    direction_x, direction_y = rotate_into(direction[0], direction[1], yaw[0], yaw[1])
    x, y = rotate_into(x, y, yaw[0], yaw[1])
    scale_x, scale_y = 1 / (direction_x + 1e-15), 1 / (direction_y + 1e-15)
    depth_x, depth_y = half_length * abs(scale_x), half_width * abs(scale_y)
    entry = max(x * scale_x - depth_x, y * scale_y - depth_y)
    return (
        entry if max(entry, 0.0) <= min(x * scale_x + depth_x, y * scale_y + depth_y) else math.inf
    )


@numba.njit(cache=True)
def add_scan_errors(
    ranges: np.ndarray,
    max_range: float,
    noise: float,
    dropout: float,
    rng_states: np.ndarray,
    env: int,
) -> None:
    for index in range(len(ranges)):
        # The integer part selects the quantile, and the independent fraction the dropout.
        sample = sample_uniform(rng_states, env) * len(NORMAL_QUANTILES)
        noisy = min(
            max(ranges[index] + noise * NORMAL_QUANTILES[int(sample)], MIN_RANGE), max_range
        )
        distance = noisy if ranges[index] < np.float32(max_range) else max_range
        ranges[index] = 0.0 if sample - int(sample) < dropout else distance
