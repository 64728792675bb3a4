"""The `dwa` baseline, modelled on Nav2's DWB controller with its standard trajectory generator."""

from typing import NamedTuple

import numpy as np

from wayout.algos.baselines.controllers.controller import Controller, Inputs
from wayout.algos.baselines.controllers.critics import CriticParameters, score_rollouts
from wayout.algos.baselines.controllers.drive import apply_gains, predict_start
from wayout.algos.baselines.controllers.obstacle_grid import (
    ObstacleGrid,
    create_obstacle_grid,
    fill_obstacle_grid,
)
from wayout.algos.baselines.controllers.recovery import update_caution
from wayout.algos.baselines.controllers.rollouts import (
    ANGULAR,
    LINEAR,
    Rollouts,
    create_rollouts,
    write_arcs,
)
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot


class DwaParameters(NamedTuple):
    horizon_seconds: float = 1.4
    step_count: int = 14
    """The number of poses in a trajectory."""
    speed_count: int = 10
    """The number of target speeds."""
    turn_count: int = 19
    """The number of target turn rates, which must be odd."""


class DwaAgent(Controller):
    """Simulates acceleration toward each of a grid of velocities, and commands the cheapest."""

    name = "dwa"
    parameter_classes = (DwaParameters, CriticParameters)

    def __init__(self, task_info: TaskInfo, **overrides: float) -> None:
        super().__init__(task_info, **overrides)
        self._parameters = self._get_parameters(DwaParameters)
        self._critics = self._get_parameters(CriticParameters)
        horizon_seconds, step_count, speed_count, turn_count = self._parameters
        self._rollouts = create_rollouts(speed_count * turn_count, step_count, horizon_seconds)
        self._grid = create_obstacle_grid(
            self._robot, horizon_seconds, self._critics.inflation_distance
        )

    def _compute_velocities(self, inputs: Inputs) -> np.ndarray:
        return _compute_velocities(
            *inputs,
            self._states["recoveries"],
            self._parameters,
            self._critics,
            self._grid,
            self._rollouts,
        )


@jit
def _compute_velocities(
    nominal_robot: Robot,
    observations: np.ndarray,
    env_indices: np.ndarray,
    drives: np.ndarray,
    obstacles: np.ndarray,
    recoveries: np.ndarray,
    parameters: DwaParameters,
    critics: CriticParameters,
    grid: ObstacleGrid,
    rollouts: Rollouts,
) -> np.ndarray:
    velocities, no_people = np.zeros((len(env_indices), 2)), np.zeros((0, 4))
    for row, env in enumerate(env_indices):
        robot = apply_gains(nominal_robot, drives[env])
        start = predict_start(robot, drives[env])
        caution = update_caution(robot, recoveries[env], observations[row])
        fill_obstacle_grid(grid, obstacles[env])
        write_arcs(robot, rollouts.velocities, 0, parameters.speed_count, parameters.turn_count)
        score_rollouts(robot, observations[row], start, grid, caution, no_people, critics, rollouts)
        best = np.argmin(rollouts.costs)
        velocities[row, 0] = rollouts.velocities[LINEAR, 0, best]
        velocities[row, 1] = rollouts.velocities[ANGULAR, 0, best]
    return velocities
