"""The costs of trajectories, which `dwa` and `mppi` share. A cost of 1 equals a delay of 1 s."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from wayout.algos.baselines.controllers.drive import Start
from wayout.algos.baselines.controllers.obstacle_grid import (
    FAR,
    ObstacleGrid,
    compute_clearances,
    compute_squared_gap,
)
from wayout.algos.baselines.controllers.obstacles import limit_padding
from wayout.algos.baselines.controllers.rollouts import (
    ANGULAR,
    COS,
    LINEAR,
    SIN,
    Rollouts,
    X,
    Y,
    fast_jit,
    simulate_rollouts,
)
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.tracker import PERSON_RADIUS

GOAL_RADIUS = 0.4
# A pose matches the path only up to this factor times the distance driven, plus this distance.
# Otherwise a later part of the path attracts the robot from behind an obstacle.
SHORTCUT_FACTOR, SHORTCUT_DISTANCE = 1.25, 0.3
CHECKPOINT_COUNT, HEADING_POINT_OFFSET = 4, 2


class CriticParameters(NamedTuple):
    path_weight: float = 0.7
    """The cost of distance from the path, relative to that of distance along it."""
    heading_weight: float = 0.15
    """The cost of heading at a right angle to the path ahead."""
    reverse_weight: float = 0.5
    """The cost of reversing at top speed for 1 s."""
    smoothness_weight: float = 0.1
    """The cost of the largest angular acceleration for 1 s."""
    padding: float = 0.03
    """A smaller clearance counts as a collision. Unit: m."""
    collision_weight: float = 30.0
    """The cost of an immediate collision with an obstacle point."""
    discount_rate: float = 1.5
    """Obstacle costs decay exponentially with their time at this rate. Unit: 1/s."""
    margin: float = 0.06
    """The clearance below which `margin_weight` applies at rest. Unit: m."""
    margin_seconds: float = 0.08
    """The margin grows by the distance that is driven in this time."""
    margin_weight: float = 10.0
    """The cost of 1 s at zero clearance. It falls quadratically to 0 at the margin."""
    inflation_distance: float = 0.6
    """A second, wider margin. Unit: m."""
    inflation_weight: float = 0.7
    """Like `margin_weight`, for `inflation_distance`."""
    person_margin: float = 0.3
    """The margin around a tracked person's current position. Unit: m."""
    person_margin_rate: float = 0.25
    """That margin's growth with the time of the prediction. Unit: m/s."""
    person_margin_weight: float = 5.0
    """Like `margin_weight`, for a tracked person."""
    person_collision_weight: float = 10.0
    """The cost of an immediate collision with a tracked person."""
    person_discount_rate: float = 1.0
    """Like `discount_rate`, for tracked people. Unit: 1/s."""


@fast_jit
def score_rollouts(
    robot: Robot,
    observation: np.ndarray,
    start: Start,
    grid: ObstacleGrid,
    caution: float,
    people: np.ndarray,
    parameters: CriticParameters,
    rollouts: Rollouts,
) -> None:
    """Simulates the targets and writes their costs.

    Args:
        caution: Scales the costs of being near obstacle points, from 0 to 1.
        people: [n, 4] positions and velocities.
    """
    simulate_rollouts(robot, start, rollouts)
    rollouts.costs[:] = 0.0
    _add_velocity_costs(robot, start, parameters, rollouts)
    arrival_steps = _find_arrival_steps(observation, rollouts.poses)
    if len(people):
        _add_person_costs(robot, start, people, arrival_steps, parameters, rollouts)
    _add_obstacle_costs(robot, grid, caution, arrival_steps, parameters, rollouts)
    arrival_steps = _find_arrival_steps(observation, rollouts.poses)  # a collision prevents arrival
    _add_path_costs(robot, observation, arrival_steps, parameters, rollouts)


@fast_jit
def _add_velocity_costs(
    robot: Robot, start: Start, parameters: CriticParameters, rollouts: Rollouts
) -> None:
    """The critics that prefer forward and smooth motion."""
    velocities, _, costs, seconds = rollouts
    reverse_weight = float32(parameters.reverse_weight * seconds / max(-robot.min_speed, 1e-3))
    turn_weight = float32(
        parameters.smoothness_weight / robot.max_angular_acceleration**2 / seconds
    )
    previous = np.full(len(costs), start.angular, float32)
    for step in range(velocities.shape[1]):
        linear, angular = velocities[LINEAR, step], velocities[ANGULAR, step]
        for sample in range(len(costs)):
            change = angular[sample] - previous[sample]
            costs[sample] += turn_weight * change * change
            costs[sample] -= reverse_weight * min(linear[sample], float32(0))
        previous = angular


@fast_jit
def _compute_intrusion(clearance: float32, margin: float32) -> float32:
    fraction = max(float32(1) - clearance / margin, float32(0))
    return fraction * fraction


@fast_jit
def _add_obstacle_costs(
    robot: Robot,
    grid: ObstacleGrid,
    caution: float,
    arrival_steps: np.ndarray,
    parameters: CriticParameters,
    rollouts: Rollouts,
) -> None:
    """Also stops each trajectory before its first collision, so that it makes no more progress.

    A collision counts even after the goal, where the robot must be able to stop.
    """
    velocities, poses, costs, seconds = rollouts
    clearances, has_collided = np.empty(len(costs), float32), np.zeros(len(costs), float32)
    margin, margin_seconds = float32(parameters.margin), float32(parameters.margin_seconds)
    inflation_distance, zero = float32(parameters.inflation_distance), float32(0)
    inverse_max_speed = float32(1 / robot.max_speed)
    compute_clearances(robot, grid, poses, 0, clearances[:1])
    padding = float32(limit_padding(parameters.padding, float(clearances[0])))
    for step in range(velocities.shape[1]):
        compute_clearances(robot, grid, poses, step + 1, clearances)
        discount = math.exp(-parameters.discount_rate * step * seconds)
        margin_weight = float32(parameters.margin_weight * math.sqrt(caution) * discount * seconds)
        inflation_weight = float32(parameters.inflation_weight * caution * discount * seconds)
        collision_weight = float32(parameters.collision_weight * discount)
        linear = velocities[LINEAR, step]
        for sample in range(len(costs)):
            speed, clearance = abs(linear[sample]), clearances[sample]
            is_contact = float32(clearance < padding)
            clearance = zero if has_collided[sample] else max(clearance, zero)
            impact = max(is_contact - has_collided[sample], zero)
            cost = margin_weight * _compute_intrusion(clearance, margin + margin_seconds * speed)
            cost += inflation_weight * _compute_intrusion(clearance, inflation_distance)
            costs[sample] += cost * float32(float32(step) < arrival_steps[sample])
            costs[sample] += collision_weight * impact * (float32(1) + speed * inverse_max_speed)
            has_collided[sample] += impact
        for row in range(4):
            previous, current = poses[row, step], poses[row, step + 1]
            for sample in range(len(costs)):
                current[sample] += has_collided[sample] * (previous[sample] - current[sample])


@fast_jit
def _add_person_costs(
    robot: Robot,
    start: Start,
    people: np.ndarray,
    arrival_steps: np.ndarray,
    parameters: CriticParameters,
    rollouts: Rollouts,
) -> None:
    """Predicts that each person keeps their velocity."""
    _, poses, costs, seconds = rollouts
    half_length, half_width = float32(robot.half_length), float32(robot.half_width)
    radius = float32(robot.radius + PERSON_RADIUS)
    contact_distance = math.hypot(half_length, half_width) + radius
    squared_gaps, collision_costs = np.empty(len(costs), float32), np.zeros(len(costs), float32)
    for step in range(1, poses.shape[1]):
        time = start.delay_seconds + step * seconds
        margin = float32(parameters.person_margin + parameters.person_margin_rate * time)
        xs, ys, cosines, sines = poses[X, step], poses[Y, step], poses[COS, step], poses[SIN, step]
        squared_gaps[:] = FAR**2
        for person in people:
            x, y = float32(person[0] + person[2] * time), float32(person[1] + person[3] * time)
            if math.hypot(x, y) > robot.max_speed * time + contact_distance + margin:
                continue
            for sample in range(len(costs)):
                offset_x, offset_y = x - xs[sample], y - ys[sample]
                squared = compute_squared_gap(
                    half_length, half_width, offset_x, offset_y, cosines[sample], sines[sample]
                )
                squared_gaps[sample] = min(squared_gaps[sample], squared)
        discount = math.exp(-parameters.person_discount_rate * (step - 1) * seconds)
        margin_weight = float32(parameters.person_margin_weight * discount * seconds)
        collision_weight = float32(parameters.person_collision_weight * discount)
        for sample in range(len(costs)):
            clearance = math.sqrt(squared_gaps[sample]) - radius
            clearance = clearance if float32(step) <= arrival_steps[sample] else float32(FAR)
            costs[sample] += margin_weight * _compute_intrusion(clearance, margin)
            # The prediction is uncertain, so contact is a ramp around zero clearance.
            contact = min(float32(0.5) - clearance * float32(0.5 / PERSON_RADIUS), float32(1))
            collision_costs[sample] = max(collision_costs[sample], collision_weight * contact)
    for sample in range(len(costs)):
        costs[sample] += collision_costs[sample]


@fast_jit
def _add_path_costs(
    robot: Robot,
    observation: np.ndarray,
    arrival_steps: np.ndarray,
    parameters: CriticParameters,
    rollouts: Rollouts,
) -> None:
    """The critics of progress, of distance and heading to the path, and of the goal."""
    velocities, poses, costs, seconds = rollouts
    count, step_count = len(costs), poses.shape[1] - 1
    path = _read_path(observation, robot.max_speed * step_count * seconds)
    squared_offsets, positions = np.empty(count, float32), np.empty(count, float32)
    weights = np.arange(1, CHECKPOINT_COUNT + 1) / (CHECKPOINT_COUNT * (CHECKPOINT_COUNT + 1) / 2)
    for sample in range(count):
        costs[sample] += arrival_steps[sample] * seconds
    max_positions = np.full(count, abs(poses[X, 0, 0]) + SHORTCUT_DISTANCE, float32)
    step = 0
    for checkpoint, weight in enumerate(weights):
        while step < (checkpoint + 1) * step_count // CHECKPOINT_COUNT:
            linear, step = velocities[LINEAR, step], step + 1
            for sample in range(count):
                max_positions[sample] += abs(linear[sample]) * float32(SHORTCUT_FACTOR * seconds)
        xs, ys, cosines, sines = poses[X, step], poses[Y, step], poses[COS, step], poses[SIN, step]
        _project_onto_path(path, xs, ys, max_positions, squared_offsets, positions)
        for sample in range(count):
            index = int(positions[sample] / layout.PATH_SPACING + 0.5) + HEADING_POINT_OFFSET
            target = path[min(index, len(path) - 1)]
            x, y = target[0] - xs[sample], target[1] - ys[sample]
            alignment = (x * cosines[sample] + y * sines[sample]) / math.sqrt(x * x + y * y + 1e-6)
            distance = path[-1, 2] - positions[sample]
            distance += parameters.path_weight * math.sqrt(squared_offsets[sample])
            cost = distance / robot.max_speed + parameters.heading_weight * (1 - alignment)
            costs[sample] += weight * cost * (step < arrival_steps[sample])


@fast_jit
def _find_arrival_steps(observation: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Returns the index of each trajectory's first pose at the goal, or else its pose count."""
    goal_x, goal_y = observation[layout.GOAL_X], observation[layout.GOAL_Y]
    steps = np.full(poses.shape[2], poses.shape[1], float32)
    if _measure_gap_to_goal(observation) == 0:
        # The radius shrinks on the approach, so that the robot meets any goal tolerance.
        squared_radius = float32(min(GOAL_RADIUS, 0.8 * math.hypot(goal_x, goal_y)) ** 2)
        for step in range(poses.shape[1] - 1, 0, -1):
            xs, ys = poses[X, step], poses[Y, step]
            for sample in range(len(steps)):
                x, y = xs[sample] - goal_x, ys[sample] - goal_y
                steps[sample] = float32(step) if x * x + y * y < squared_radius else steps[sample]
    return steps


@fast_jit
def _measure_gap_to_goal(observation: np.ndarray) -> float:
    """Returns the distance from the path's last point to the goal."""
    return math.hypot(
        observation[layout.GOAL_X] - observation[layout.RANGES - 2],
        observation[layout.GOAL_Y] - observation[layout.RANGES - 1],
    )


@fast_jit
def _read_path(observation: np.ndarray, reach: float) -> np.ndarray:
    """Returns rows of x, y and arc length.

    A path that ends before the goal is extended in a straight line, by at most `reach`.
    """
    path, count = np.zeros((layout.PATH_POINT_COUNT + 2, 3), float32), 1
    x = y = float32(0)
    for index in range(layout.PATH, layout.RANGES, 2):
        length = math.hypot(observation[index] - x, observation[index + 1] - y)
        if length > 1e-4:
            x, y = observation[index], observation[index + 1]
            path[count, 0], path[count, 1], path[count, 2] = x, y, path[count - 1, 2] + length
            count += 1
    remaining = _measure_gap_to_goal(observation)
    if remaining < 1e-3 or count < 2:
        return path[:count]
    last, previous = path[count - 1], path[count - 2]
    scale = min(reach, remaining) / (last[2] - previous[2])
    for column in range(3):
        path[count, column] = last[column] + scale * (last[column] - previous[column])
    return path[: count + 1]


@fast_jit
def _project_onto_path(
    path: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    max_positions: np.ndarray,
    squared_offsets: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Writes each point's squared distance to `path`, and the arc length of its projection."""
    squared_offsets[:], positions[:] = FAR**2, 0.0
    for index in range(len(path) - 1):
        from_x, from_y, from_position = path[index, 0], path[index, 1], path[index, 2]
        length = path[index + 1, 2] - from_position
        unit_x, unit_y = (
            (path[index + 1, 0] - from_x) / length,
            (path[index + 1, 1] - from_y) / length,
        )
        for sample in range(len(xs)):
            x, y = xs[sample] - from_x, ys[sample] - from_y
            along = min(max(x * unit_x + y * unit_y, float32(0)), length)
            x, y = x - along * unit_x, y - along * unit_y
            squared, nearest, position = x * x + y * y, squared_offsets[sample], positions[sample]
            squared = squared if from_position < max_positions[sample] else nearest
            positions[sample] = from_position + along if squared < nearest else position
            squared_offsets[sample] = min(squared, nearest)
