"""`memory: map`: a planner on the robot's occupancy map provides features and overrides actions.

Features and actions are in a canonical frame, in which the goal is below and to the right of the
robot, and farther below than right. The network therefore generalizes over the grid's 8 symmetries.
"""

import math

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.estimation.occupancy_map import CHANGE_COUNT, MOVES, WALL_COUNT, OccupancyMapper
from wayout.algos.wrappers.base import ObservationActionWrapper
from wayout.algos.wrappers.settings import PlannerShieldSettings
from wayout.common.errors import InputError
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.maze.config import MazeSettings

MAX_DETOUR_STEPS = 3.0  # the detour feature is clipped here, also for a move into a wall
_ACTION_BY_NEIGHBOR = np.array([[-1, 0, -1], [2, -1, 3], [-1, 1, -1]])


class PlannerShield(OccupancyMapper, ObservationActionWrapper):
    def __init__(
        self, settings: PlannerShieldSettings, observation_space: Space, task_model: None = None
    ) -> None:
        side = math.isqrt(spaces.flatdim(observation_space) - 2)
        super().__init__(side, settings.cautions, symmetry=())
        feature_count = side * side + (len(MOVES) + 1) * len(settings.cautions) + len(MOVES) + 5
        self.space = spaces.Box(-np.inf, np.inf, (feature_count,))
        # For each symmetry, the task's index of each canonical view cell and action.
        self._cell_indices = _list_symmetries(np.arange(side * side).reshape(side, side))
        self._action_indices = _list_symmetries(_ACTION_BY_NEIGHBOR)[:, (MOVES + 1) @ (3, 1)]

    @classmethod
    def check_task(cls, task_info: TaskInfo) -> None:
        if not (isinstance(task_info.settings, MazeSettings) and task_info.settings.view):
            raise InputError("memory: map needs the maze, with task.view")

    def transform_observations(
        self, observations: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        self.observe(observations, env_indices)
        arrays, batch_indices = self.arrays, np.arange(len(env_indices))[:, None]
        goal_offsets = -arrays["position"][env_indices]
        symmetries = (goal_offsets < 0) @ (4, 2) + (np.diff(abs(goal_offsets))[:, 0] > 0)
        arrays["symmetry"][env_indices] = symmetries
        actions, axis_distances = self._action_indices[symmetries], np.sort(abs(goal_offsets))
        manhattan_distances = np.maximum(axis_distances.sum(1, keepdims=True), 1)
        lengths = np.take_along_axis(arrays["path_lengths"][env_indices], actions[:, None], 2)
        shortest_lengths = np.minimum(lengths.min(2), 1e9)
        detours = np.minimum(lengths - shortest_lengths[..., None], MAX_DETOUR_STEPS)
        counters = arrays["counters"][env_indices]
        has_acted = arrays["steps"][env_indices, None] > 1
        features = [
            0.5 * observations[batch_indices, self._cell_indices[symmetries]],
            np.sqrt(detours).reshape(len(env_indices), -1),
            np.minimum(np.log((shortest_lengths + 1) / manhattan_distances), 3),
            (actions == arrays["actions"][env_indices, None]) & has_acted,
            np.log1p(np.minimum(axis_distances, 64)) / 2,
            axis_distances[:, :1] / manhattan_distances,
            4 * counters[:, WALL_COUNT, None] / np.maximum(counters[:, CHANGE_COUNT, None], 1),
            self.is_looping(env_indices)[:, None],
        ]
        return np.concatenate(features, 1, dtype=np.float32)

    def filter_actions(self, actions: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        """Replaces a move into a wall, and any move in a loop, by that of the last caution's path.

        That path reaches the goal or reveals a new cell, so the robot always arrives.
        """
        actions = self._action_indices[self.arrays["symmetry"][env_indices].astype(int), actions]
        lengths = self.arrays["path_lengths"][env_indices, -1]
        is_blocked = np.isinf(lengths[np.arange(len(env_indices)), actions])
        actions = np.where(is_blocked | self.is_looping(env_indices), lengths.argmin(1), actions)
        self.record_actions(actions, env_indices)
        return actions


def _list_symmetries(square: np.ndarray) -> np.ndarray:
    """Returns [8, cells], indexed by 4 x flipped rows + 2 x flipped columns + then transposed."""
    flips = [square[::row_step, ::column_step] for row_step in (1, -1) for column_step in (1, -1)]
    return np.array([variant.ravel() for flip in flips for variant in (flip, flip.T)])
