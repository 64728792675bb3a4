"""The motion model of a source-seeking robot, which the env and the searches share."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numba
import numpy as np

from wayout.envs.core.task_info import TaskInfo
from wayout.envs.maps.floor_plan import (
    DANGER,
    EXIT,
    HIDDEN_WALL,
    UNKNOWN,
    WALL,
    FloorPlan,
    make_kind_mask,
)
from wayout.envs.maps.ray_casting import RAY, build_ray_grid, cast_rays, init_ray
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.source_seeking.config import SourceSettings

HEADING_COUNT = 8
NO_MOVE = -1
MOVE_BLOCKING_MASK = make_kind_mask(WALL, UNKNOWN, HIDDEN_WALL, DANGER)
SIGHT_BLOCKING_MASK = make_kind_mask(WALL, UNKNOWN)
EDGE_MARGIN = 1e-5  # cells; a ray must start and end at least this far inside the plan


@dataclass(frozen=True, eq=False)
class MotionModel:
    """Points are grid points, in arrays whose last axis is (x, y). Lengths are metres."""

    plan: FloorPlan
    step_length: float
    found_within: float

    @cached_property
    def frame(self) -> FloorPlan:
        """The plan in the observation's frame: the map frame, or else x right and y up."""
        return replace(self.plan, origin=self.plan.origin or (0.0, 0.0, 0.0))

    @cached_property
    def is_free(self) -> np.ndarray:
        return self.plan.cells <= EXIT

    @cached_property
    def has_walls(self) -> bool:
        return not self.is_free.all()

    @cached_property
    def steps(self) -> np.ndarray:
        angles = np.arange(HEADING_COUNT) * 2 * np.pi / HEADING_COUNT
        offsets = self.step_length * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return (self.frame.to_grid(offsets) - self.frame.to_grid((0, 0))).round(12)

    @cached_property
    def grid(self) -> np.ndarray:
        return build_ray_grid(self.plan.cells)

    def get_grid_points(self, observations: np.ndarray) -> np.ndarray:
        return np.clip(self.frame.to_grid(observations[:, :2]), 0, self.plan.cells.shape[::-1])

    def simulate_paths(self, starts: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """Returns [robot, 1 + depth + HEADING_COUNT, 2] for the actions `paths` [robot, depth].

        The points are the start, the end of each move of the path, and then the end of one more
        move in each heading. A path may be padded with NO_MOVE.
        """
        return _simulate_paths(starts, paths, self.steps, self.grid, self.has_walls)

    def is_occluded(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns whether a wall lies between each pair of points."""
        first, second = np.broadcast_arrays(first, second)
        if not self.has_walls:
            return np.zeros(first.shape[:-1], bool)
        pairs = (np.array(points, order="C").reshape(-1, 2) for points in (first, second))
        return _find_blocked_segments(self.grid, *pairs, SIGHT_BLOCKING_MASK).reshape(
            first.shape[:-1]
        )

    def get_distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.plan.cell_size * np.hypot(*np.moveaxis(first - second, -1, 0))

    def get_cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows and columns of the cells that contain `points`."""
        indices = np.clip(points, 0, np.subtract(self.plan.cells.shape[::-1], 1)).astype(int)
        return indices[..., 1], indices[..., 0]

    def compute_detours(self, point: np.ndarray) -> np.ndarray:
        """Returns the metres that walls add to each cell's path to `point`; inf if none exists."""
        row, column = self.get_cells(point)
        row_offsets, column_offsets = np.ogrid[
            -row : self.plan.height - row, -column : self.plan.width - column
        ]
        row_offsets, column_offsets = np.abs(row_offsets), np.abs(column_offsets)
        octile_distances = np.maximum(row_offsets, column_offsets) + (
            math.sqrt(2) - 1
        ) * np.minimum(row_offsets, column_offsets)
        return self.plan.cell_size * (
            GridPlanner(self.is_free, True).compute_distances((row, column)) - octile_distances
        )


def make_motion_model(task_info: TaskInfo) -> MotionModel:
    settings = task_info.get_settings(SourceSettings)
    return MotionModel(task_info.get_plan(), settings.step_length, settings.found_within)


@numba.njit(cache=True, error_model="numpy")
def _find_blocked_segments(
    grid: np.ndarray, starts: np.ndarray, ends: np.ndarray, blocking_mask: int
) -> np.ndarray:
    width, height = grid.shape[2] - 2 - EDGE_MARGIN, grid.shape[1] - 2 - EDGE_MARGIN
    rays: np.ndarray = np.empty(len(starts), RAY)
    for index in range(len(starts)):
        x = min(max(starts[index, 0], EDGE_MARGIN), width)
        y = min(max(starts[index, 1], EDGE_MARGIN), height)
        right = min(max(ends[index, 0], EDGE_MARGIN), width) - x
        up = y - min(max(ends[index, 1], EDGE_MARGIN), height)
        length = max(math.hypot(right, up), 1e-12)
        # The ray is extended, since an end point on a wall's boundary counts as inside the wall.
        init_ray(
            rays[index],
            grid,
            x + 1,
            y + 1,
            right / length,
            up / length,
            length + EDGE_MARGIN / 2,
        )
    cast_rays(grid, rays, blocking_mask, 0)
    return np.array([(blocking_mask >> ray.hit_kind) & 1 == 1 for ray in rays])


@numba.njit(cache=True)
def apply_moves(
    points: np.ndarray, actions: np.ndarray, steps: np.ndarray, grid: np.ndarray, has_walls: bool
) -> np.ndarray:
    """Returns the points after one move each, clipped to the plan. A blocked move is not made."""
    ends = points.copy()
    for index, action in enumerate(actions):
        for axis in range(2 * (action != NO_MOVE)):
            limit = grid.shape[2 - axis] - 2
            ends[index, axis] = min(max(points[index, axis] + steps[action, axis], 0), limit)
    if has_walls:
        for index, is_blocked_move in enumerate(
            _find_blocked_segments(grid, points, ends, MOVE_BLOCKING_MASK)
        ):
            if is_blocked_move:
                ends[index, 0], ends[index, 1] = points[index, 0], points[index, 1]
    return ends


@numba.njit(cache=True)
def _simulate_paths(
    starts: np.ndarray, paths: np.ndarray, steps: np.ndarray, grid: np.ndarray, has_walls: bool
) -> np.ndarray:
    robot_count, depth = paths.shape
    trajectories = np.empty((robot_count, 1 + depth + HEADING_COUNT, 2))
    points, actions = starts.copy(), np.full(robot_count, NO_MOVE)
    for step in range(trajectories.shape[1]):
        for robot in range(robot_count * (step > 0)):
            actions[robot] = paths[robot, step - 1] if step <= depth else step - depth - 1
        ends = apply_moves(points, actions, steps, grid, has_walls)
        for robot in range(robot_count):
            for axis in range(2):
                trajectories[robot, step, axis] = ends[robot, axis]
        if step <= depth:
            points = ends
    return trajectories
