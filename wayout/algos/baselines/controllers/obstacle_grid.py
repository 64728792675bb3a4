"""A local grid that gives the nearest obstacle point to any position, in place of a costmap."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint32

from wayout.algos.baselines.controllers.obstacles import MAX_POINTS
from wayout.algos.baselines.controllers.rollouts import fast_jit
from wayout.envs.navigation.onboard.layout import Robot

# A point is written to a square window of cells around it. A cell holds the minimum of the keys
# `squared distance * MAX_POINTS + point index`, with distances in 1/SUBCELL_COUNT of a cell.
WINDOW_SIZE, SUBCELL_COUNT, EMPTY_KEY = 48, 16, 2**31 - 1
MIN_CELL_SIZE, MAX_EXTENT, FAR = 0.05, 12.0, 1000.0


class ObstacleGrid(NamedTuple):
    """A square grid that is centred on the robot."""

    keys: np.ndarray
    """int32 [x, y]."""
    points: np.ndarray
    """float32 [MAX_POINTS, 2]."""
    probes: np.ndarray
    """float32 [n, 2]: the positions on a rectangle's outline whose nearest points are tested."""
    cell_size: float


def create_obstacle_grid(robot: Robot, horizon_seconds: float, max_distance: float) -> ObstacleGrid:
    """Returns a grid for clearances up to `max_distance`, wherever the robot can drive."""
    window_radius = robot.circumscribed_radius + max_distance
    cell_size = max(MIN_CELL_SIZE, 2 * window_radius / WINDOW_SIZE)
    extent = min(robot.max_speed * horizon_seconds, MAX_EXTENT) + window_radius
    size = 2 * math.ceil(extent / cell_size) + WINDOW_SIZE
    probes = np.zeros((0, 2))
    if not robot.radius:
        half_sizes = np.array([robot.half_length, robot.half_width])
        counts = np.round(half_sizes / half_sizes.min()).astype(int) + 1
        axes = map(np.linspace, -half_sizes, half_sizes, counts, strict=True)
        probes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    keys, points = np.zeros((size, size), int32), np.zeros((MAX_POINTS, 2), float32)
    return ObstacleGrid(keys, points, probes.astype(float32), cell_size)


@fast_jit
def fill_obstacle_grid(grid: ObstacleGrid, obstacles: np.void) -> None:
    size, keys = len(grid.keys), grid.keys.reshape(-1)
    keys[:] = EMPTY_KEY
    column_keys = np.empty(WINDOW_SIZE, int32)
    for index in range(obstacles["count"]):
        x, y = obstacles["points"][0, index], obstacles["points"][1, index]
        grid.points[index, 0], grid.points[index, 1] = x, y
        x, y = x / grid.cell_size + size / 2, y / grid.cell_size + size / 2
        first_row, first_column = round(x) - WINDOW_SIZE // 2, round(y) - WINDOW_SIZE // 2
        if min(first_row, first_column) < 0 or max(first_row, first_column) > size - WINDOW_SIZE:
            continue
        row_offset = int((first_row + 0.5 - x) * SUBCELL_COUNT)
        column_offset = int((first_column + 0.5 - y) * SUBCELL_COUNT)
        for column in range(WINDOW_SIZE):
            column_keys[column] = (column_offset + column * SUBCELL_COUNT) ** 2 * MAX_POINTS + index
        for row in range(WINDOW_SIZE):
            row_key = int32((row_offset + row * SUBCELL_COUNT) ** 2 * MAX_POINTS)
            first_cell = np.uint64((first_row + row) * size + first_column)
            for column in range(WINDOW_SIZE):
                cell = first_cell + np.uint64(column)
                keys[cell] = min(keys[cell], int32(row_key + column_keys[column]))


@fast_jit
def compute_clearances(
    robot: Robot, grid: ObstacleGrid, poses: np.ndarray, step: int, clearances: np.ndarray
) -> None:
    """Writes the footprint's distance to the points that are nearest to its centre and probes."""
    keys, points, probes, cell_size = grid
    xs, ys, cosines, sines = poses[0, step], poses[1, step], poses[2, step], poses[3, step]
    half_length, half_width = float32(robot.half_length), float32(robot.half_width)
    scale, center, last = float32(1 / cell_size), float32(len(keys) / 2), float32(len(keys) - 1)
    zero, count = float32(0), len(clearances)
    rows, columns = np.empty(count, int32), np.empty(count, int32)
    point_xs, point_ys = np.empty(count, float32), np.empty(count, float32)
    clearances[:] = FAR**2
    for probe in range(-1, len(probes)):
        forward, left = (probes[probe, 0], probes[probe, 1]) if probe >= 0 else (zero, zero)
        for sample in range(count):
            x = xs[sample] + forward * cosines[sample] - left * sines[sample]
            y = ys[sample] + forward * sines[sample] + left * cosines[sample]
            rows[sample] = int32(min(max(x * scale + center, zero), last))
            columns[sample] = int32(min(max(y * scale + center, zero), last))
        for sample in range(count):
            key = keys[uint32(rows[sample]), uint32(columns[sample])]
            index = uint32(key & (MAX_POINTS - 1))
            point_xs[sample] = points[index, 0] if key != EMPTY_KEY else float32(FAR)
            point_ys[sample] = points[index, 1]
        for sample in range(count):
            squared = compute_squared_gap(
                half_length,
                half_width,
                point_xs[sample] - xs[sample],
                point_ys[sample] - ys[sample],
                cosines[sample],
                sines[sample],
            )
            clearances[sample] = min(clearances[sample], squared)
    for sample in range(count):
        clearances[sample] = math.sqrt(clearances[sample]) - float32(robot.radius)


@fast_jit
def compute_squared_gap(
    half_length: float32, half_width: float32, x: float32, y: float32, cos: float32, sin: float32
) -> float32:
    """The square of `compute_rectangle_distance` for a rotated rectangle, entirely in float32."""
    gap_x = max(abs(x * cos + y * sin) - half_length, float32(0))
    gap_y = max(abs(y * cos - x * sin) - half_width, float32(0))
    return gap_x * gap_x + gap_y * gap_y
