"""The `pure-pursuit` baseline, modelled on Nav2's Regulated Pure Pursuit controller."""

import math
from typing import NamedTuple

import numpy as np

from wayout.algos.baselines.controllers.controller import Controller, Inputs
from wayout.algos.baselines.controllers.drive import Start, apply_gains, predict_start
from wayout.algos.baselines.controllers.obstacles import compute_clearance, limit_padding
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import advance_pose, clip, rotate_into

# If the arc to the lookahead point is blocked, these multiples of its distance are tried in turn.
LOOKAHEAD_FACTORS = (1.0, 0.6, 1.6, 0.3)
CHECK_DISTANCE, CHECK_ANGLE = 0.06, 0.15


class PurePursuitParameters(NamedTuple):
    lookahead_seconds: float = 0.6
    """The lookahead distance is the speed times this, and at least `min_lookahead`."""
    min_lookahead: float = 0.45
    """Unit: m."""
    turn_rate_fraction: float = 0.7
    """Curvature regulation: the speed keeps the turn rate within this fraction of its limit."""
    proximity_distance: float = 0.4
    """Proximity regulation: the speed falls linearly below this clearance. Unit: m."""
    min_speed_fraction: float = 0.2
    """The fraction of the top speed that proximity regulation leaves at zero clearance."""
    rotation_angle: float = 0.8
    """The robot rotates on the spot if the lookahead point's bearing exceeds this. Unit: rad."""
    braking_fraction: float = 0.6
    """The fraction of the acceleration limits that it plans to brake with."""
    padding: float = 0.03
    """The collision check's margin around the footprint. Unit: m."""


class PurePursuitAgent(Controller):
    """Steers along the arc to a point of the path, slowing for curvature and obstacles."""

    name = "pure-pursuit"
    parameter_classes = (PurePursuitParameters,)

    def __init__(self, task_info: TaskInfo, **overrides: float) -> None:
        super().__init__(task_info, **overrides)
        self._parameters = self._get_parameters(PurePursuitParameters)

    def _compute_velocities(self, inputs: Inputs) -> np.ndarray:
        return _compute_velocities(*inputs, self._parameters)


@jit
def _compute_velocities(
    robot: Robot,
    observations: np.ndarray,
    env_indices: np.ndarray,
    drives: np.ndarray,
    obstacles: np.ndarray,
    parameters: PurePursuitParameters,
) -> np.ndarray:
    velocities = np.zeros((len(env_indices), 2))
    for row, env in enumerate(env_indices):
        start = predict_start(robot, drives[env])
        velocities[row, 0], velocities[row, 1] = _pursue_path(
            apply_gains(robot, drives[env]), observations[row], obstacles[env], start, parameters
        )
    return velocities


@jit
def _pursue_path(
    robot: Robot,
    observation: np.ndarray,
    obstacles: np.void,
    start: Start,
    parameters: PurePursuitParameters,
) -> tuple[float, float]:
    clearance = compute_clearance(robot, obstacles, start.x, start.y, start.yaw)
    padding = limit_padding(parameters.padding, clearance)
    fraction = clip(clearance / parameters.proximity_distance, 0.0, 1.0)
    max_speed = robot.max_speed * (fraction + (1 - fraction) * parameters.min_speed_fraction)
    lookahead = max(parameters.min_lookahead, start.linear * parameters.lookahead_seconds)
    deceleration = robot.max_acceleration * parameters.braking_fraction
    best_velocity = 0.0, 0.0
    for factor in LOOKAHEAD_FACTORS:
        x, y = _find_lookahead_point(observation, start, lookahead * factor)
        if abs(math.atan2(y, x)) > parameters.rotation_angle:
            break
        curvature = 2 * y / (x * x + y * y + 1e-9)
        turn_speed = parameters.turn_rate_fraction * robot.max_turn_rate / (abs(curvature) + 1e-9)
        speed = min(max_speed, turn_speed)
        stop_distance = speed * robot.period + speed**2 / (2 * deceleration)
        step_count = math.ceil(stop_distance / CHECK_DISTANCE) + 1
        free_distance = CHECK_DISTANCE * _count_free_steps(
            robot, obstacles, start, CHECK_DISTANCE, CHECK_DISTANCE * curvature, step_count, padding
        )
        safe_speed = min(speed, _compute_braking_speed(free_distance, deceleration, robot.period))
        if safe_speed > best_velocity[0]:
            # The curvature holds at the speed that the robot can reach in one period.
            max_change = robot.max_acceleration * robot.period
            reached_speed = clip(safe_speed, start.linear - max_change, start.linear + max_change)
            best_velocity = safe_speed, max(reached_speed, 0.0) * curvature
        if safe_speed == speed:
            break
    if best_velocity[0] > 0:
        return best_velocity

    x, y = _find_lookahead_point(observation, start, lookahead)
    bearing = math.atan2(y, x)
    step_count = math.ceil(abs(bearing) / CHECK_ANGLE)
    turn = bearing / max(step_count, 1)
    free_angle = abs(turn) * _count_free_steps(
        robot, obstacles, start, 0.0, turn, step_count, padding
    )
    deceleration = robot.max_angular_acceleration * parameters.braking_fraction
    turn_rate = _compute_braking_speed(free_angle, deceleration, robot.period)
    return 0.0, math.copysign(min(turn_rate, robot.max_turn_rate), bearing)


@jit
def _find_lookahead_point(
    observation: np.ndarray, start: Start, lookahead: float
) -> tuple[float, float]:
    """Returns the point of the path that is `lookahead` beyond `start`, in the frame of `start`."""
    position = (lookahead + max(start.x, 0.0)) / layout.PATH_SPACING
    index = min(int(position), layout.PATH_POINT_COUNT - 1)
    weight, offset = min(position - index, 1.0), layout.PATH + 2 * index
    x, y = weight * observation[offset], weight * observation[offset + 1]
    if index > 0:
        x, y = (
            x + (1 - weight) * observation[offset - 2],
            y + (1 - weight) * observation[offset - 1],
        )
    return rotate_into(x - start.x, y - start.y, math.cos(start.yaw), math.sin(start.yaw))


@jit
def _count_free_steps(
    robot: Robot,
    obstacles: np.void,
    start: Start,
    distance: float,
    turn: float,
    max_count: int,
    padding: float,
) -> int:
    """Returns how many steps of `distance` and `turn` keep a clearance of `padding`."""
    x, y, yaw = start.x, start.y, start.yaw
    for count in range(max_count):
        x, y, yaw = advance_pose(x, y, yaw, distance, turn, 1.0)
        if compute_clearance(robot, obstacles, x, y, yaw) < padding:
            return count
    return max_count


@jit
def _compute_braking_speed(distance: float, deceleration: float, period: float) -> float:
    """Returns the speed that can be held for one period and still stop within `distance`."""
    change = deceleration * period
    return math.sqrt(change**2 + 2 * deceleration * distance) - change
