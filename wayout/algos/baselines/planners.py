"""Baselines that are given the robot's pose, and follow a shortest path over the plan's cells."""

import math

import numba
import numpy as np

from wayout.algos.baselines.base import PoseBaseline
from wayout.envs.core.exit_config import ExitSettings
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import EXIT, Cell, FloorPlan
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maps.transforms import inflate_obstacles
from wayout.envs.maze.env import COLUMN_STEPS, ROW_STEPS

LOOKAHEAD_CELL_COUNT = 60
CLEARANCE = 0.1  # cells between a straight segment and any obstacle
CELL_ENTRY_MARGIN = 0.01  # cells beyond the end of a ray or a move, to land in the cell it hit
MAZE_ACTIONS: dict[tuple[int, ...], int] = {
    move: action for action, move in enumerate(zip(ROW_STEPS, COLUMN_STEPS, strict=True))
}

type Action = int | tuple[float, float]
"""A move in the maze, or evacuation's (move, turn)."""


class DijkstraAgent(PoseBaseline):
    """Follows a shortest path to the nearest exit.

    With continuous motion, it steers toward the farthest cell of the path in its line of sight.
    """

    inputs_description = "the plan and its own pose"

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info)
        self._settings, plan = task_info.get_settings(ExitSettings), get_inflated_plan(task_info)
        self._cell_size, self._is_continuous = plan.cell_size, self._settings.is_continuous
        self._exits = np.argwhere(plan.cells == EXIT)
        self._paths: dict[int, np.ndarray] = {}
        self._initialize_map(plan)

    def _initialize_map(self, plan: FloorPlan) -> None:
        self._planner = GridPlanner(plan.cells <= EXIT, self._is_continuous)
        self._exit_distances = self._planner.compute_distances(self._exits)

    def reset_envs(self, env_indices: np.ndarray) -> None:
        self._paths |= dict.fromkeys(env_indices.tolist(), np.empty((0, 2), np.int64))

    def _get_planner(self, env_index: int) -> GridPlanner:
        return self._planner

    def _plan_path(self, env_index: int, cell: Cell) -> np.ndarray:
        return self._planner.trace_path(self._exit_distances, cell)

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        inputs = zip(env_indices.tolist(), self._poses, observations, strict=True)
        return np.array([self._select_action(*arguments) for arguments in inputs])

    def _select_action(self, env_index: int, pose: np.ndarray, observation: np.ndarray) -> Action:
        cell, path = (int(pose[1]), int(pose[0])), self._paths[env_index]
        if not isinstance(self._settings, EvacuationSettings):
            if len(path) < 2 or tuple(path[0]) != cell:
                path = self._plan_path(env_index, cell)
            self._paths[env_index] = path[1:]
            return MAZE_ACTIONS[tuple(path[1] - cell)] if len(path) > 1 else 0
        passable = self._get_planner(env_index).passable
        if (
            target := _find_last_visible(passable, path[:LOOKAHEAD_CELL_COUNT], pose[0], pose[1])
        ) < 0:
            path = self._plan_path(env_index, cell)
            target = max(
                _find_last_visible(passable, path[:LOOKAHEAD_CELL_COUNT], pose[0], pose[1]), 0
            )
        self._paths[env_index] = path[target:]
        if not len(path):
            return -1.0, 1.0  # rotate in place
        dy, dx = path[target] + 0.5 - pose[1::-1]
        return compute_steering_action(
            self._settings, pose[2], dx, dy, math.hypot(dx, dy) * self._cell_size
        )


class AStarAgent(DijkstraAgent):
    """Runs A* for each path, where `DijkstraAgent` computes one distance field."""

    def _plan_path(self, env_index: int, cell: Cell) -> np.ndarray:
        planner = self._get_planner(env_index)
        return planner.trace_path(planner.compute_distances(self._exits, cell), cell)


def get_inflated_plan(task_info: TaskInfo) -> FloorPlan:
    """Returns the plan with its obstacles inflated by the robot's radius."""
    settings = task_info.get_settings(ExitSettings)
    return inflate_obstacles(task_info.get_plan(), settings.radius, settings.is_continuous)


def get_ray_hit_cells(
    settings: EvacuationSettings, cell_size: float, pose: np.ndarray, readings: np.ndarray
) -> np.ndarray:
    """Returns the (row, column) of each hit in `readings`, whose first axis is the ray."""
    is_hit = readings < 1
    angles = pose[2] + np.radians(settings.get_ray_angles())[np.nonzero(is_hit)[0]]
    ranges = readings[is_hit] * settings.ray_range / cell_size + CELL_ENTRY_MARGIN
    hits = np.column_stack([pose[1] - ranges * np.sin(angles), pose[0] + ranges * np.cos(angles)])
    return np.floor(hits).astype(int)


def compute_steering_action(
    settings: EvacuationSettings, heading: float, dx: float, dy: float, distance: float
) -> tuple[float, float]:
    """Returns the (move, turn) for `distance` metres toward (`dx`, `dy`), with y downward.

    The robot rotates in place while the heading error exceeds `max_turn`.
    """
    error = (math.atan2(-dy, dx) - heading + math.pi) % (2 * math.pi) - math.pi
    turn = math.degrees(error) / settings.max_turn
    move = 2 * min(distance / settings.max_move, 1) - 1 if abs(turn) <= 1 else -1.0
    return move, min(max(turn, -1.0), 1.0)


@numba.njit(cache=True)
def _find_last_visible(passable: np.ndarray, path: np.ndarray, x: float, y: float) -> int:
    """Returns the last index in `path` with a clear segment from (`x`, `y`) to its cell, or -1."""
    for index in range(len(path) - 1, -1, -1):
        dx, dy = path[index, 1] + 0.5 - x, path[index, 0] + 0.5 - y
        sample_count = int(math.hypot(dx, dy) / CLEARANCE)
        is_clear = sample_count > 0  # a cell whose centre has been reached is not a target
        for sample in range(1, sample_count + 1):
            # The margin ramps up from 0, so that a robot that touches a wall can leave it.
            margin = CLEARANCE * min(sample / 4 - 0.25, 1.0)
            for corner in range(4):
                row = math.floor(y + dy * sample / sample_count + margin * (corner // 2 * 2 - 1))
                column = math.floor(x + dx * sample / sample_count + margin * (corner % 2 * 2 - 1))
                is_inside = 0 <= row < passable.shape[0] and 0 <= column < passable.shape[1]
                is_clear = is_clear and is_inside and passable[row, column]
            if not is_clear:
                break
        if is_clear:
            return index
    return -1
