"""Baselines for the maze with a local view, where each episode has its own plan and goal."""

import math
from collections.abc import Iterator

import numpy as np

from wayout.algos.baselines.base import Baseline, MemoryBaseline
from wayout.algos.baselines.planners import MAZE_ACTIONS
from wayout.algos.core.agent import StateBatch
from wayout.algos.estimation.occupancy_map import MOVES, OccupancyMapper
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.maze.config import MazeSettings


class LocalViewReplanAgent(MemoryBaseline[OccupancyMapper]):
    """Follows a shortest path on its occupancy map, where an unseen cell costs `unseen_cost` steps.

    Ties go to the move that ends nearest to the goal in a straight line.
    """

    inputs_description = "its observations"

    def __init__(self, task_info: TaskInfo, unseen_cost: float = 1.0) -> None:
        view = task_info.get_settings(MazeSettings).view
        assert view is not None
        super().__init__(task_info, OccupancyMapper(view, [unseen_cost]))

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        lengths = self.memory.arrays["path_lengths"][env_indices, 0]
        next_positions = self.memory.arrays["position"][env_indices, None] + MOVES
        is_shortest = lengths == lengths.min(1, keepdims=True)
        return np.where(is_shortest, np.linalg.norm(next_positions, axis=2), math.inf).argmin(1)


class WaryReplanAgent(LocalViewReplanAgent):
    """Prefers cells that it has seen to be free."""

    def __init__(self, task_info: TaskInfo, unseen_cost: float = 2.5) -> None:
        super().__init__(task_info, unseen_cost)


class ShortestPathAgent(Baseline):
    """Follows the true shortest path of each episode."""

    inputs_description = "the plan and its own pose"
    privileged_episode_state = ("shortest_path",)

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info)
        self._moves: dict[int, Iterator[tuple[int, ...]]] = {}

    def set_privileged_state(self, name: str, values: StateBatch, env_indices: np.ndarray) -> None:
        for env_index, path in zip(env_indices.tolist(), values, strict=True):
            self._moves[env_index] = map(tuple, np.diff(path, axis=0).tolist())

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        return np.array([MAZE_ACTIONS[next(self._moves[index])] for index in env_indices.tolist()])
