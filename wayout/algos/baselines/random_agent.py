"""The `random` baseline."""

import copy

import numpy as np

from wayout.algos.baselines.base import Baseline
from wayout.envs.core.task_info import TaskInfo


class RandomAgent(Baseline):
    """Samples actions uniformly, from a fixed seed."""

    inputs_description = "nothing"

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info)
        self.action_space = copy.deepcopy(self.action_space)
        self.action_space.seed(0)

    def act_batch(self, observations: object, env_indices: np.ndarray) -> np.ndarray:
        return np.array([self.action_space.sample() for _ in env_indices])
