"""A Bayesian filter over the origin of a spreading fire."""

import math
from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np

from wayout.algos.estimation.memory import Memory
from wayout.algos.planning.escape_planner import (
    NEVER,
    EscapeEstimates,
    EscapePlanner,
    Forecast,
)
from wayout.algos.planning.fire_model import FireModel, get_origin_count
from wayout.envs.evacuation.spreading_fire_env import (
    DANGER_READING,
    EXIT_READING,
    POSE_SIZE,
    READINGS,
    SMOKE_READING,
    WALL_READING,
)
from wayout.envs.maps.floor_plan import EXIT

# Origins are discretized and rays may be noisy, so a single ray must not rule out an origin.
MAX_RAY_PENALTY = 4.0


class OriginTables(NamedTuple):
    """The forecast and prior of each candidate origin."""

    planner: EscapePlanner
    forecast: Forecast
    log_prior: np.ndarray
    tolerance: float  # the discretization error of arrival times, in steps


class FireBelief(Memory):
    def __init__(self, fire_model: FireModel, **shapes: tuple[int, ...]) -> None:
        self._origins = _build_origin_tables(fire_model)
        super().__init__(log_weights=self._origins.log_prior.shape, pose=(3,), **shapes)
        task, plan, fire = fire_model.task, fire_model.plan, self._origins.planner.fire
        lengths = (task.ray_range, fire.speed, fire.smoke_lead, fire.smoke_sight)
        self._sensor = (
            np.radians(task.get_ray_angles()),
            tuple(length / plan.cell_size for length in lengths),
        )

    def _update_state(
        self, observations: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        arrays, (planner, forecast, log_prior, tolerance) = self.arrays, self._origins
        arrays["pose"][env_indices] = planner.extract_poses(observations)
        arrays["log_weights"][env_indices[is_first]] = log_prior
        rays = np.clip(observations[:, :-POSE_SIZE], 0, 1).reshape(
            len(env_indices), -1, len(READINGS)
        )
        tables = (
            planner.cell_indices,
            forecast.arrivals,
            tolerance,
            planner.task.radius / planner.fire.speed,
        )
        state = (arrays["log_weights"], arrays["pose"], arrays["steps"], env_indices)
        _update_log_weights(*state, rays, *self._sensor, tables)

    def compute_posterior(self, env_indices: np.ndarray) -> np.ndarray:
        """Returns the probability of each origin: [env, origin]."""
        log_weights = self.arrays["log_weights"][env_indices]
        weights = np.exp(
            np.maximum(log_weights - log_weights.max(1, keepdims=True), -30), dtype=np.float32
        )
        return weights / weights.sum(1, keepdims=True)

    def estimate_escapes(self, env_indices: np.ndarray, weights: np.ndarray) -> EscapeEstimates:
        robots = (weights, self.arrays["pose"][env_indices], self.arrays["steps"][env_indices] - 1)
        return self._origins.planner.estimate_escapes(self._origins.forecast, *robots)


@lru_cache(maxsize=1)  # each evaluation builds a policy, and these tables take seconds
def _build_origin_tables(fire_model: FireModel) -> OriginTables:
    """Each square of a lattice has one candidate origin: its free cell nearest the center."""
    planner, plan = EscapePlanner(fire_model), fire_model.plan
    fire, cells = planner.fire, np.argwhere(planner.can_escape & (plan.cells < EXIT))
    lattice_size = math.ceil(math.sqrt(len(cells) / get_origin_count(fire_model)))
    cells = cells[
        np.argsort(np.abs(cells % lattice_size - (lattice_size - 1) / 2).sum(1), kind="stable")
    ]
    _, first_indices, counts = np.unique(
        cells // lattice_size, axis=0, return_index=True, return_counts=True
    )
    origin_distances = (
        plan.cell_size * planner.spread_planner.compute_distances(cell)
        for cell in cells[first_indices]
    )
    fire_arrivals = [
        planner.gather_open_cells((distances - fire.first_radius) / fire.speed)
        for distances in origin_distances
    ]
    tolerance = lattice_size * plan.cell_size / fire.speed / 2
    return OriginTables(
        planner, planner.compute_forecast(np.column_stack(fire_arrivals)), np.log(counts), tolerance
    )


@numba.njit(cache=True, fastmath=True)
def _update_log_weights(
    log_weights: np.ndarray,
    poses: np.ndarray,
    steps: np.ndarray,
    env_indices: np.ndarray,
    rays: np.ndarray,
    angles: np.ndarray,
    parameters: tuple[float, ...],
    tables: tuple,
) -> None:
    """Adds the log-likelihood of each ray's smoke and flame readings under each origin."""
    ray_range, speed, smoke_lead, smoke_sight = parameters
    cell_indices, arrivals, tolerance, contact_steps = tables
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    smoke_lengths, first_arrivals = np.empty((2, arrivals.shape[1]), np.float32)
    inverse_tolerance, max_spacing = np.float32(1 / tolerance), max(smoke_sight / 4, 1.0)
    for batch_index, env_index in enumerate(env_indices):
        (x, y, heading), flame_step = poses[env_index], np.float32(steps[env_index] - contact_steps)
        smoke_step = np.float32(flame_step + smoke_lead / speed)
        env_log_weights = log_weights[env_index]
        for ray_index, ray in enumerate(rays[batch_index]):
            cosine = math.cos(heading + angles[ray_index])
            sine = math.sin(heading + angles[ray_index])
            length = ray_range * min(ray[WALL_READING], ray[EXIT_READING], ray[SMOKE_READING])
            clear_length = ray_range * ray[DANGER_READING]
            sample_count = 1 + int(length / max_spacing)
            smoke_lengths[:] = 0
            first_arrivals[:] = NEVER
            spacing = np.float32(length / sample_count)
            for sample in range(sample_count):
                distance = (sample + 0.5) * spacing
                row = min(max(int(y - distance * sine), 0), len(cell_indices) - 1)
                cell = cell_indices[
                    row, min(max(int(x + distance * cosine), 0), cell_indices.shape[1] - 1)
                ]
                cell_arrivals = arrivals[cell]
                arrival_offset = np.float32(0 if distance < clear_length else NEVER)
                for origin in range(len(cell_arrivals)):
                    smoke_fraction = (
                        smoke_step - cell_arrivals[origin]
                    ) * inverse_tolerance * half + half
                    smoke_lengths[origin] += spacing * min(max(smoke_fraction, zero), one)
                    first_arrivals[origin] = min(
                        first_arrivals[origin], cell_arrivals[origin] + arrival_offset
                    )
            is_smoke_blocked = np.float32(ray[SMOKE_READING] < 1)
            sees_flames = np.float32(ray[DANGER_READING] < 1)
            inverse_smoke_tolerance = np.float32(1 / (tolerance * speed))
            sight = np.float32(smoke_sight)
            for origin in range(len(env_log_weights)):
                smoke_error = (smoke_lengths[origin] - sight) * inverse_smoke_tolerance
                arrival_error = (flame_step - first_arrivals[origin]) * inverse_tolerance
                # Static danger also reads as flames, so a late predicted arrival counts half.
                squared_error = (
                    max(smoke_error, -smoke_error * is_smoke_blocked) ** 2
                    + max(arrival_error, -half * arrival_error * sees_flames) ** 2
                )
                env_log_weights[origin] -= min(squared_error, np.float32(MAX_RAY_PENALTY))
