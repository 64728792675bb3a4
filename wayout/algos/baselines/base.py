"""Base classes of the baselines."""

import numpy as np

from wayout.algos.core.agent import Agent, StateBatch
from wayout.algos.estimation.memory import Memory
from wayout.envs.core.task_info import TaskInfo


class Baseline(Agent):
    """An agent that needs no training. It reads only what its `inputs_description` lists.

    The defaults of its keyword parameters are the values that `benchmarks.tuning` found.
    """

    bypasses_observation_wrappers = True

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info.observation_space, task_info.action_space)


class PoseBaseline(Baseline):
    """A baseline that is given the robot's true pose."""

    privileged_step_state = ("pose",)
    _poses: np.ndarray
    """[env, (x, y, heading)] in cells and radians, for the envs of the next `act_batch`."""

    def set_privileged_state(self, name: str, values: StateBatch, env_indices: np.ndarray) -> None:
        self._poses = np.asarray(values)


class MemoryBaseline[M: Memory](Baseline):
    """A baseline whose actions depend only on a `Memory` of its observations and actions."""

    def __init__(self, task_info: TaskInfo, memory: M) -> None:
        super().__init__(task_info)
        self.memory = memory

    def reset_envs(self, env_indices: np.ndarray) -> None:
        self.memory.reset(env_indices)

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        self.memory.observe(observations, env_indices)
        actions = self._select_actions(env_indices)
        self.memory.record_actions(actions, env_indices)
        return actions

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        raise NotImplementedError
