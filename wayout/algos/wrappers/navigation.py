"""`memory: navigation`: features from a lidar's scans, and smoothing of the commands."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.wrappers.base import ObservationActionWrapper
from wayout.algos.wrappers.settings import ControlSettings
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.config import GOAL_TOLERANCE, NavigationSettings
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.features import FeatureExtractor
from wayout.envs.navigation.onboard.observation import check_field_of_view

MODEL_KEYS = {"name", "robot", "lidar"}


class NavigationWrapper(ObservationActionWrapper):
    """The task model is the robot and the lidar of training. Any ray count can be read."""

    inputs_description = "scans, its pose and velocity, and the planner's path"
    adapts_to_observation_space = True

    def __init__(
        self, settings: ControlSettings, observation_space: Space, task: NavigationSettings
    ) -> None:
        self.task, field_of_view = task, math.radians(task.lidar.field_of_view)
        self.extractor = FeatureExtractor(
            task.robot.to_robot(), field_of_view, settings.command_smoothing
        )
        self._command_smoothing = settings.command_smoothing
        self.space = spaces.Box(-np.inf, np.inf, (self.extractor.size,))

    @classmethod
    def check_task(cls, task_info: TaskInfo) -> None:
        cls.build_task_model(task_info)

    @classmethod
    def build_task_model(cls, task_info: TaskInfo) -> NavigationSettings:
        with prefix_errors("memory: navigation"):
            task = task_info.get_settings(NavigationSettings)
        return NavigationSettings.parse(task.model_dump(include=MODEL_KEYS), "task")

    def transfer_task_model(self, task_info: TaskInfo) -> NavigationSettings:
        """Keeps the robot of training, and refuses a task whose scans it would misread."""
        target, trained = self.build_task_model(task_info), self.task
        if target.robot.control_rate != trained.robot.control_rate:
            raise InputError(
                f"it was trained with task.robot.control_rate={trained.robot.control_rate:g}, "
                f"not {target.robot.control_rate:g}"
            )
        if target.lidar.field_of_view < trained.lidar.field_of_view:
            raise InputError(
                f"it needs a task.lidar.field_of_view of {trained.lidar.field_of_view:g} degrees, "
                f"and {target.lidar.field_of_view:g} is too narrow"
            )
        return trained

    def serialize_task_model(self) -> dict[str, Any]:
        return {"task": self.task.model_dump(mode="json", include=MODEL_KEYS)}

    @classmethod
    def deserialize_task_model(cls, policy_state: dict[str, Any]) -> NavigationSettings:
        return NavigationSettings.parse(policy_state["task"], "task")

    def get_onboard_settings(self, task: TaskSettings) -> dict[str, Any]:
        assert isinstance(task, NavigationSettings)
        robot = self.extractor.robot
        return {
            "robot": robot._asdict(),
            "lidar": self.task.lidar.model_dump(include={"field_of_view", "max_range"}),
            "command_smoothing": self._command_smoothing,
            "goal_tolerance": task.goal_tolerance or GOAL_TOLERANCE,
            "command_delay": max(task.imperfections.max_delay, 1) * robot.period,
        }

    def check_observation(self, observation: np.ndarray) -> None:
        if observation.ndim != 1 or len(observation) < layout.RANGES + 2:
            raise ValueError(
                f"the observation's shape is {observation.shape}, not ({layout.RANGES} + rays,)"
            )
        if not np.isfinite(observation).all():
            raise ValueError("the observation has values that are not finite")
        check_field_of_view(observation, math.radians(self.task.lidar.field_of_view))

    def reset(self, env_indices: np.ndarray) -> None:
        self.extractor.reset(env_indices)

    def transform_observations(
        self, observations: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        return self.extractor.compute_features(observations, env_indices)

    def filter_actions(self, actions: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        return self.extractor.compute_commands(actions, env_indices)
