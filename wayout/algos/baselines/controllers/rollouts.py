"""Simulates many velocity sequences at once. Samples are the last axis, so that loops vectorize."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy import float32

from wayout.algos.baselines.controllers.drive import Start
from wayout.envs.navigation.onboard.layout import Robot

# The first axis of `Rollouts.velocities`, and of `Rollouts.poses`.
LINEAR, ANGULAR = range(2)
X, Y, COS, SIN = range(4)

fast_jit = numba.njit(cache=True, fastmath=True, error_model="numpy")


class Rollouts(NamedTuple):
    """The float32 buffers of a batch of trajectories."""

    velocities: np.ndarray
    """[2, step, sample]: the targets, which `simulate_rollouts` replaces by the velocities."""
    poses: np.ndarray
    """[4, step + 1, sample], in the robot's current frame."""
    costs: np.ndarray
    """[sample], in seconds."""
    step_seconds: float


def create_rollouts(sample_count: int, step_count: int, horizon_seconds: float) -> Rollouts:
    return Rollouts(
        np.zeros((2, step_count, sample_count), float32),
        np.zeros((4, step_count + 1, sample_count), float32),
        np.zeros(sample_count, float32),
        horizon_seconds / step_count,
    )


@fast_jit
def write_arcs(
    robot: Robot, velocities: np.ndarray, first_sample: int, speed_count: int, turn_count: int
) -> None:
    """Writes a grid of constant targets, which is denser at low speeds and turn rates.

    The first speed is the fastest in reverse and the second is 0. `turn_count` must be odd.
    """
    for step in range(velocities.shape[1]):
        linear, angular = velocities[LINEAR, step], velocities[ANGULAR, step]
        for speed_index in range(speed_count):
            fraction = (speed_index - 1) / (speed_count - 2)
            speed = robot.max_speed * fraction * (1 + fraction) / 2
            for turn_index in range(turn_count):
                sample = first_sample + speed_index * turn_count + turn_index
                turn = 2 * turn_index / (turn_count - 1) - 1
                linear[sample] = speed if speed_index else robot.min_speed
                angular[sample] = robot.max_turn_rate * turn * (0.25 + 0.75 * abs(turn))


@fast_jit
def simulate_rollouts(robot: Robot, start: Start, rollouts: Rollouts) -> None:
    """Applies the velocity and acceleration limits to the targets, and integrates the poses."""
    velocities, poses, _, seconds = rollouts
    _limit_velocities(
        velocities[LINEAR],
        start.linear,
        float32(robot.min_speed),
        float32(robot.max_speed),
        float32(robot.max_acceleration * seconds),
    )
    _limit_velocities(
        velocities[ANGULAR],
        start.angular,
        float32(-robot.max_turn_rate),
        float32(robot.max_turn_rate),
        float32(robot.max_angular_acceleration * seconds),
    )
    poses[X, 0], poses[Y, 0] = start.x, start.y
    poses[COS, 0], poses[SIN, 0] = math.cos(start.yaw), math.sin(start.yaw)
    one, step_seconds, half_seconds = float32(1), float32(seconds), float32(seconds / 2)
    for step in range(velocities.shape[1]):
        linear, angular = velocities[LINEAR, step], velocities[ANGULAR, step]
        cos, sin = poses[COS, step], poses[SIN, step]
        next_cos, next_sin = poses[COS, step + 1], poses[SIN, step + 1]
        for sample in range(len(linear)):
            # A rotation from the tangent of its half angle needs no trigonometric call.
            half_turn = angular[sample] * half_seconds
            tangent = half_turn * (one + half_turn * half_turn * float32(1 / 3))
            scale = float32(2) / (one + tangent * tangent)
            old_cos, old_sin = cos[sample], sin[sample]
            next_cos[sample] = old_cos * (scale - one) - old_sin * scale * tangent
            next_sin[sample] = old_sin * (scale - one) + old_cos * scale * tangent
        for axis in range(2):
            position, next_position = poses[X + axis, step], poses[X + axis, step + 1]
            heading, next_heading = poses[COS + axis, step], poses[COS + axis, step + 1]
            for sample in range(len(linear)):
                mean_heading = float32(0.5) * (heading[sample] + next_heading[sample])
                distance = linear[sample] * step_seconds
                next_position[sample] = position[sample] + distance * mean_heading


@fast_jit
def _limit_velocities(
    velocities: np.ndarray, initial: float, low: float32, high: float32, max_change: float32
) -> None:
    previous = np.full(velocities.shape[1], initial, float32)
    for step in range(len(velocities)):
        row = velocities[step]
        for sample in range(len(row)):
            target = min(max(row[sample], low), high)
            target = min(max(target, previous[sample] - max_change), previous[sample] + max_change)
            row[sample] = previous[sample] = target
