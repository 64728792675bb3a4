"""Exact distances from the robot's footprint to cells, boxes and people."""

import math

import numba
import numpy as np

from wayout.envs.maps.floor_plan import DANGER
from wayout.envs.maps.ray_casting import KIND_BITS, KIND_MASK
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import (
    compute_footprint_distance,
    compute_rectangle_distance,
    rotate_into,
)

PERSON_RADIUS = 0.25


@numba.njit(cache=True)
def compute_box_distance(
    robot: Robot, x: float, y: float, half_length: float, half_width: float, cos: float, sin: float
) -> float:
    """Returns the distance to a rectangle in the robot's frame; at most 0 if they overlap."""
    own_x, own_y = rotate_into(-x, -y, cos, sin)  # the robot, in the rectangle's frame
    abs_cos, abs_sin = abs(cos), abs(sin)
    if (  # no axis separates them
        abs(x) <= robot.half_length + half_length * abs_cos + half_width * abs_sin
        and abs(y) <= robot.half_width + half_length * abs_sin + half_width * abs_cos
        and abs(own_x) <= half_length + robot.half_length * abs_cos + robot.half_width * abs_sin
        and abs(own_y) <= half_width + robot.half_length * abs_sin + robot.half_width * abs_cos
    ):
        return 0.0
    distance = math.inf
    for along in (-1.0, 1.0):
        for across in (-1.0, 1.0):
            dx, dy = rotate_into(along * half_length, across * half_width, cos, -sin)
            distance = min(distance, compute_footprint_distance(robot, x + dx, y + dy))
            dx, dy = rotate_into(along * robot.half_length, across * robot.half_width, cos, sin)
            gap = compute_rectangle_distance(half_length, half_width, own_x + dx, own_y + dy)
            distance = min(distance, gap - robot.radius)
    return distance


@numba.njit(cache=True)
def compute_static_clearance(
    grid: np.ndarray,
    cell_size: float,
    boxes: np.ndarray,
    robot: Robot,
    pose: tuple[float, float, float],
    limit: float,
) -> float:
    """Returns the distance from the footprint to the nearest cell or box, up to `limit`."""
    x, y, cos, sin = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    reach = math.sqrt(robot.half_length**2 + robot.half_width**2) + robot.radius + limit
    clearance = limit
    for index in range(len(boxes)):
        dx, dy = boxes[index, 0] - x, boxes[index, 1] - y
        half_length, half_width = boxes[index, 2], boxes[index, 3]
        if dx * dx + dy * dy < (reach + half_length + half_width) ** 2:
            forward, left = rotate_into(dx, dy, cos, sin)
            box_cos, box_sin = rotate_into(boxes[index, 4], boxes[index, 5], cos, sin)
            distance = compute_box_distance(
                robot, forward, left, half_length, half_width, box_cos, box_sin
            )
            clearance = min(clearance, distance)
    # Rows and columns are those of the padded grid.
    row = max(int((y - reach) / cell_size + 1), 0)
    end_row = min(int((y + reach) / cell_size) + 2, grid.shape[1])
    first_column = max(int((x - reach) / cell_size + 1), 0)
    end_column = min(int((x + reach) / cell_size) + 2, grid.shape[2])
    half_side = cell_size / 2
    while row < end_row:
        column, free_row_count = first_column, end_row
        while column < end_column:
            entry = np.int64(grid[0, row, column])
            square_side = max(int(entry >> KIND_BITS), 1)
            if entry & KIND_MASK >= DANGER:
                dx, dy = (column - 0.5) * cell_size - x, (row - 0.5) * cell_size - y
                forward, left = rotate_into(dx, dy, cos, sin)
                if compute_footprint_distance(robot, forward, left) - 1.42 * half_side < clearance:
                    distance = compute_box_distance(
                        robot, forward, left, half_side, half_side, cos, -sin
                    )
                    clearance = min(clearance, distance)
            column += square_side
            free_row_count = min(free_row_count, square_side)
        row += free_row_count
    return clearance


@numba.njit(cache=True)
def compute_people_clearance(
    people: np.ndarray, robot: Robot, pose: tuple[float, float, float], fraction: float
) -> float:
    """Returns the distance to the nearest person who counts, at a `fraction` of their frame."""
    if not len(people):
        return math.inf
    cos, sin, distance = math.cos(pose[2]), math.sin(pose[2]), math.inf
    for index in range(len(people)):
        if people[index, 4]:
            x = people[index, 0] + fraction * (people[index, 2] - people[index, 0])
            y = people[index, 1] + fraction * (people[index, 3] - people[index, 1])
            forward, left = rotate_into(x - pose[0], y - pose[1], cos, sin)
            distance = min(distance, compute_footprint_distance(robot, forward, left))
    return distance - PERSON_RADIUS
