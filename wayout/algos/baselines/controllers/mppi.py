"""The `mppi` baseline, modelled on Nav2's model predictive path integral controller."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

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
    Rollouts,
    create_rollouts,
    fast_jit,
    write_arcs,
)
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot

# Sample 0 is the warm start. A grid of arcs follows, which lets the plan change its homotopy class.
ARC_SPEED_COUNT, ARC_TURN_COUNT = 6, 9
FIRST_NOISY_SAMPLE = 1 + ARC_SPEED_COUNT * ARC_TURN_COUNT
# Each step takes a slice of a fixed bank of noise, at an offset that depends only on its index.
NOISE_OFFSET_COUNT, NOISE_OFFSET_STRIDE, MIN_NOISE_SCALE = 4099, 1571, 0.15


class MppiParameters(NamedTuple):
    horizon_seconds: float = 2.0
    step_count: int = 20
    """The number of velocities in a plan."""
    sample_count: int = 320
    temperature: float = 0.05
    """A sample's weight is exp(-cost / temperature)."""
    linear_noise: float = 0.5
    """The largest standard deviation of the speed, as a fraction of the top speed."""
    angular_noise: float = 0.6
    """The largest standard deviation of the turn rate, as a fraction of its limit."""
    noise_seconds: float = 0.6
    """The noise's correlation time."""


class MppiAgent(Controller):
    """Perturbs its previous velocity sequence, and averages the samples by their costs."""

    name = "mppi"
    parameter_classes = (MppiParameters, CriticParameters)

    def __init__(self, task_info: TaskInfo, **overrides: float) -> None:
        super().__init__(task_info, **overrides)
        parameters = self._get_parameters(MppiParameters)
        self._critics = self._get_parameters(CriticParameters)
        horizon_seconds, step_count = parameters.horizon_seconds, parameters.step_count
        self._temperature, self._noise = (
            parameters.temperature,
            _draw_noise(self._robot, parameters),
        )
        self._samples = create_rollouts(parameters.sample_count, step_count, horizon_seconds)
        self._mean = create_rollouts(1, step_count, horizon_seconds)
        self._grid = create_obstacle_grid(
            self._robot, horizon_seconds, self._critics.inflation_distance
        )
        plan_fields = [("velocities", float32, (2, step_count)), ("noise_offset", np.int64)]
        self._states["plans"] = np.zeros(1, plan_fields)

    def _compute_velocities(self, inputs: Inputs) -> np.ndarray:
        return _compute_velocities(
            *inputs,
            self._states["recoveries"],
            *self._find_people(inputs),
            self._states["plans"],
            self._noise,
            self._temperature,
            self._critics,
            self._grid,
            self._samples,
            self._mean,
        )

    def _find_people(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions and velocities [row, n, 4] of moving people, and their counts."""
        row_count = len(inputs[1])
        return np.zeros((row_count, 0, 4)), np.zeros(row_count, np.int64)


def _draw_noise(robot: Robot, parameters: MppiParameters) -> np.ndarray:
    """Returns AR(1) noise [2, step, n], whose columns have log-uniform scales."""
    rng, size = np.random.default_rng(0), NOISE_OFFSET_COUNT + parameters.sample_count
    noise = rng.standard_normal((2, parameters.step_count, size))
    step_seconds = parameters.horizon_seconds / parameters.step_count
    correlation = math.exp(-step_seconds / parameters.noise_seconds)
    for step in range(1, parameters.step_count):
        noise[:, step] *= math.sqrt(1 - correlation**2)
        noise[:, step] += correlation * noise[:, step - 1]
    noise[0] *= parameters.linear_noise * robot.max_speed
    noise[1] *= parameters.angular_noise * robot.max_turn_rate
    return (noise * MIN_NOISE_SCALE ** rng.random((2, 1, size))).astype(float32)


@jit
def _compute_velocities(
    nominal_robot: Robot,
    observations: np.ndarray,
    env_indices: np.ndarray,
    drives: np.ndarray,
    obstacles: np.ndarray,
    recoveries: np.ndarray,
    all_people: np.ndarray,
    person_counts: np.ndarray,
    plans: np.ndarray,
    noise: np.ndarray,
    temperature: float,
    critics: CriticParameters,
    grid: ObstacleGrid,
    samples: Rollouts,
    mean: Rollouts,
) -> np.ndarray:
    velocities = np.zeros((len(env_indices), 2))
    for row, env in enumerate(env_indices):
        robot, plan = apply_gains(nominal_robot, drives[env]), plans[env]
        start, people = predict_start(robot, drives[env]), all_people[row, : person_counts[row]]
        caution = update_caution(robot, recoveries[env], observations[row])
        fill_obstacle_grid(grid, obstacles[env])
        _write_samples(plan, noise, robot.period / samples.step_seconds, samples.velocities)
        write_arcs(robot, samples.velocities, 1, ARC_SPEED_COUNT, ARC_TURN_COUNT)
        score_rollouts(robot, observations[row], start, grid, caution, people, critics, samples)
        best = np.argmin(samples.costs)
        _average_samples(samples, samples.costs[best], temperature, mean.velocities)
        score_rollouts(robot, observations[row], start, grid, caution, people, critics, mean)
        # The mean of samples that pass an obstacle on both sides can hit it.
        is_mean_valid = mean.costs[0] < samples.costs[best] + temperature
        source, sample = (mean.velocities, 0) if is_mean_valid else (samples.velocities, best)
        for axis in range(2):
            velocities[row, axis] = source[axis, 0, sample]
            for step in range(source.shape[1]):
                plan["velocities"][axis, step] = source[axis, step, sample]
    return velocities


@fast_jit
def _write_samples(plan: np.void, noise: np.ndarray, shift: float, velocities: np.ndarray) -> None:
    """Advances `plan` by `shift` steps, and writes it to sample 0 and, with noise, to the rest."""
    plan["noise_offset"] = (plan["noise_offset"] + NOISE_OFFSET_STRIDE) % NOISE_OFFSET_COUNT
    last_step = velocities.shape[1] - 1
    for axis in range(2):
        planned = plan["velocities"][axis]
        for step in range(last_step + 1):
            index = min(step + int(shift), last_step)
            slope = planned[min(index + 1, last_step)] - planned[index]
            velocity = float32(planned[index] + shift % 1 * slope)
            velocities[axis, step, 0] = velocity
            output = velocities[axis, step, FIRST_NOISY_SAMPLE:]
            offsets = noise[axis, step, plan["noise_offset"] :]
            for sample in range(len(output)):
                output[sample] = velocity + offsets[sample]


@fast_jit
def _average_samples(
    samples: Rollouts, min_cost: float, temperature: float, mean: np.ndarray
) -> None:
    weights = np.exp(np.maximum((min_cost - samples.costs) / float32(temperature), float32(-30)))
    total_weight = weights.sum()
    for axis in range(2):
        for step in range(mean.shape[1]):
            row, total = samples.velocities[axis, step], float32(0)
            for sample in range(len(row)):
                total += weights[sample] * row[sample]
            mean[axis, step, 0] = total / total_weight
