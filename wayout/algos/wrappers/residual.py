"""`memory: fire`: residual policy learning (Silver et al., 2018) on top of the escape planner."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.core.policy import deserialize_plan, serialize_plan
from wayout.algos.estimation.fire_belief import FireBelief
from wayout.algos.planning.escape_planner import BEARINGS
from wayout.algos.planning.fire_model import FireModel, get_origin_count
from wayout.algos.wrappers.base import ObservationActionWrapper
from wayout.algos.wrappers.settings import ControlSettings
from wayout.common.errors import InputError
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.evacuation.spreading_fire_env import POSE_SIZE


class ResidualWrapper(FireBelief, ObservationActionWrapper):
    """The planner chooses a base action from the belief, and the network adds a correction."""

    inputs_description = "its observations, the plan, and the fire's law"

    def __init__(
        self, settings: ControlSettings, observation_space: Space, fire_model: FireModel
    ) -> None:
        super().__init__(fire_model, base_actions=(2,))
        self._fire_model, self._correction = fire_model, settings.correction
        feature_count = spaces.flatdim(observation_space) + 2 * len(BEARINGS) + 6
        self.space = spaces.Box(-np.inf, np.inf, (feature_count,))

    @classmethod
    def check_task(cls, task_info: TaskInfo) -> None:
        get_origin_count(cls.build_task_model(task_info))

    @classmethod
    def build_task_model(cls, task_info: TaskInfo) -> FireModel:
        task, plan = task_info.settings, task_info.plan
        if not (isinstance(task, EvacuationSettings) and task.fire and plan):
            raise InputError("memory: fire needs the evacuation, with task.fire")
        return FireModel(task, plan)

    def transfer_task_model(self, task_info: TaskInfo) -> FireModel:
        """Takes the new plan and robot, and keeps the `task.fire` settings of training."""
        target = self.build_task_model(task_info)
        task = target.task.model_copy(update={"fire": self._fire_model.task.fire})
        return FireModel(task, target.plan)

    def serialize_task_model(self) -> dict[str, Any]:
        task = self._fire_model.task.model_dump(mode="json", exclude={"map"})
        return {"task": task, "plan": serialize_plan(self._fire_model.plan)}

    @classmethod
    def deserialize_task_model(cls, policy_state: dict[str, Any]) -> FireModel:
        task = EvacuationSettings.parse(policy_state["task"], "task")
        return FireModel(task, deserialize_plan(policy_state["plan"]))

    def transform_observations(
        self, observations: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        self.observe(observations, env_indices)
        posterior = self.compute_posterior(env_indices)
        base_actions, probabilities, steps, best = self.estimate_escapes(env_indices, posterior)
        self.arrays["base_actions"][env_indices] = base_actions
        best_index = np.arange(len(env_indices)), best, None
        best_probability, best_steps = probabilities[best_index], steps[best_index]
        features = [
            2 * np.log1p(30 * np.clip(observations[:, :-POSE_SIZE], 0, 1)) / math.log1p(30) - 1,
            observations[:, -POSE_SIZE:],
            np.tanh(5 * (probabilities - best_probability)),
            np.tanh((steps - best_steps) / 3),
            base_actions,
            2 * best_probability - 1,
            np.minimum(best_steps / 20, 3),
            np.minimum(self.arrays["steps"][env_indices] / 20, 3),
            np.log(np.square(posterior).sum(1)) / 3 + 1,  # how concentrated the belief is
        ]
        return np.column_stack(features).astype(np.float32)

    def filter_actions(self, actions: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        corrected = self.arrays["base_actions"][env_indices] + self._correction * actions
        return np.clip(corrected, -1, 1).astype(np.float32)
