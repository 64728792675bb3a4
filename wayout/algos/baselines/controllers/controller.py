"""The control cycle that all local controllers share."""

import math
from collections import ChainMap
from typing import ClassVar, NamedTuple

import numpy as np

from wayout.algos.baselines.base import Baseline
from wayout.algos.baselines.controllers.drive import (
    DRIVE_STATE,
    apply_gains,
    compute_command,
    identify_drive,
    predict_start,
    record_command,
)
from wayout.algos.baselines.controllers.obstacles import OBSTACLE_STATE, update_obstacles
from wayout.algos.baselines.controllers.recovery import (
    RECOVERY_STATE,
    compute_recovery_velocity,
    update_recovery,
)
from wayout.algos.baselines.controllers.tuned_parameters import TUNED_PARAMETERS
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.config import NavigationSettings
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot

type Inputs = tuple[Robot, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The first arguments of each kernel: robot, observations, env_indices, drives and obstacles."""


class Controller(Baseline):
    """Follows the observation's path. It reads only observations and the robot's settings.

    A subclass takes the fields of its parameter classes as keyword arguments. Their defaults are
    the values that were tuned for the robot with the most similar top speed.
    """

    inputs_description = "scans, its pose and velocity, and the planner's path"
    name: ClassVar[str]
    """The key in `TUNED_PARAMETERS`."""
    parameter_classes: ClassVar[tuple[type[NamedTuple], ...]]
    """Their fields' defaults are the values from which tuning starts."""

    def __init__(self, task_info: TaskInfo, **overrides: float) -> None:
        super().__init__(task_info)
        self._robot = task_info.get_settings(NavigationSettings).robot.to_robot()
        if unknown_keys := overrides.keys() - self.get_untuned_parameters().keys():
            raise TypeError(f"{self.name} has no parameter {', '.join(sorted(unknown_keys))}")
        by_speed = TUNED_PARAMETERS[self.name]
        speed = min(by_speed, key=lambda speed: abs(math.log(speed / self._robot.max_speed)))
        self._parameter_values = by_speed[speed] | overrides
        # The first axis of each array is the env. Its state is zero at the start of an episode.
        self._states = {
            "drives": np.zeros(1, DRIVE_STATE),
            "obstacles": np.zeros(1, OBSTACLE_STATE),
            "recoveries": np.zeros(1, RECOVERY_STATE),
        }

    @classmethod
    def get_untuned_parameters(cls) -> dict[str, float]:
        return dict(ChainMap(*(group._field_defaults for group in cls.parameter_classes)))

    def reset_envs(self, env_indices: np.ndarray) -> None:
        for key, state in self._states.items():
            if (missing_count := env_indices.max(initial=0) + 1 - len(state)) > 0:
                added = np.zeros((missing_count, *state.shape[1:]), state.dtype)
                self._states[key] = np.concatenate([state, added])
            self._states[key][env_indices] = 0

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        observations, states = np.ascontiguousarray(observations, np.float32), self._states
        inputs = self._robot, observations, env_indices, states["drives"], states["obstacles"]
        _update_states(*inputs)
        return _compute_commands(*inputs, states["recoveries"], self._compute_velocities(inputs))

    def _get_parameters[T: NamedTuple](self, group: type[T]) -> T:
        """Each value has the type of its default, so that a kernel is compiled only once."""
        return group._make(
            type(default)(self._parameter_values.get(key, default))
            for key, default in group._field_defaults.items()
        )

    def _compute_velocities(self, inputs: Inputs) -> np.ndarray:
        """Returns the target linear and angular velocity for each observation."""
        raise NotImplementedError


@jit
def _update_states(
    robot: Robot,
    observations: np.ndarray,
    env_indices: np.ndarray,
    drives: np.ndarray,
    obstacles: np.ndarray,
) -> None:
    for row, env in enumerate(env_indices):
        identify_drive(robot, drives[env], observations[row])
        update_obstacles(robot, obstacles[env], observations[row])


@jit
def _compute_commands(
    robot: Robot,
    observations: np.ndarray,
    env_indices: np.ndarray,
    drives: np.ndarray,
    obstacles: np.ndarray,
    recoveries: np.ndarray,
    velocities: np.ndarray,
) -> np.ndarray:
    commands = np.zeros((len(env_indices), 2), np.float32)
    for row, env in enumerate(env_indices):
        drive, linear, angular = drives[env], velocities[row, 0], velocities[row, 1]
        if update_recovery(robot, recoveries[env], observations[row]):
            linear, angular = compute_recovery_velocity(
                apply_gains(robot, drive), obstacles[env], predict_start(robot, drive)
            )
        if observations[row, layout.HAS_PATH]:
            commands[row, 0], commands[row, 1] = compute_command(robot, drive, linear, angular)
        record_command(drive, commands[row, 0], commands[row, 1])
    return commands
