"""The `sweep` baseline of the fire task."""

import numpy as np

from wayout.algos.baselines.base import Baseline
from wayout.algos.rescue.mission import MissionAgent
from wayout.algos.rescue.policy import RescuePolicy
from wayout.algos.rescue.routes import UNTRIED
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.fire_rescue.actions import MOVES
from wayout.envs.fire_rescue.config import FireSettings


class SweepAgent(Baseline, MissionAgent):
    """Moves to the nearest viewpoint of an unseen cell, and detects with `policy`'s detector."""

    inputs_description = "its observations, the whole plan, and a trained policy's detector"

    def __init__(self, task_info: TaskInfo, policy: RescuePolicy) -> None:
        super().__init__(task_info)
        policy.set_task_info(task_info)
        self.settings, graph = policy.settings, policy.graph
        _, reachable_mask = task_info.get_settings(FireSettings).find_entrance(task_info.get_plan())
        is_reachable = np.append(reachable_mask[tuple(graph.cells.T)], False)
        next_cells = graph.get_cell_indices(graph.cells[:, None] + MOVES)
        can_move = is_reachable[:-1, None] & is_reachable[next_cells]
        self.initialize(graph, np.where(can_move, next_cells, UNTRIED), policy.detector)

    def _select_paths(self, env_indices: np.ndarray, paths: np.ndarray) -> np.ndarray:
        return np.zeros(len(env_indices), np.int64)
