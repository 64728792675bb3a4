"""Evacuation with a `fire`, which starts at a random position and spreads through free space.

Observation: ray by ray, the evacuation's three distances, with flames as danger, and a fourth at
    which smoke ended the ray. Then the pose: x and y, as fractions of the plan's width and height
    from its lower left corner, and the heading's cosine and sine.
Actions and rewards are the evacuation's. End: an exit, danger or flames.
"""

import math
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from wayout.common.errors import InputError
from wayout.envs.core import rendering
from wayout.envs.core.base_env import DIED, RUNNING
from wayout.envs.core.rng import sample_uniform
from wayout.envs.evacuation.config import (
    DANGER_READING,
    EXIT_READING,
    READINGS,
    SMOKE_READING,
    WALL_READING,
)
from wayout.envs.evacuation.env import EvacuationVectorEnv
from wayout.envs.maps.floor_plan import DANGER, FloorPlan
from wayout.envs.maps.shortest_paths import GridPlanner

POSE_SIZE = 4
MAX_CACHED_CELLS = 2**25
UNREACHABLE_DISTANCE = 1e9
MAX_ORIGIN_ATTEMPTS = 200
# The distance to the fire decreases by at most this per cell travelled, plus one cell of rounding.
MAX_DISTANCE_SLOPE = 1.1
SAMPLE_SPACING = 0.5  # cells between the samples along a ray or a move


def index_open_cells(plan: FloorPlan) -> np.ndarray:
    """Returns each padded cell's index among the cells that fire can enter, or -1.

    A ROS map may be mostly padding, so per-cell tables store one last entry for all other cells.
    """
    is_open = np.pad(plan.cells <= DANGER, 1)
    return np.where(is_open, is_open.cumsum().reshape(is_open.shape) - 1, -1)


class SpreadingFireVectorEnv(EvacuationVectorEnv):
    """`reset` also takes the option `fire`, a point as X,Y. Internal lengths are in cells."""

    values_per_ray = len(READINGS)

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        assert self.settings.fire is not None
        plan, fire = self.plan, self.settings.fire
        self._smoke_lead_steps = fire.smoke_lead / fire.speed
        self._planner = GridPlanner(plan.cells <= DANGER, diagonal=True)
        self._origins = np.argwhere(self.is_inside)
        self._cell_indices = index_open_cells(plan)
        self._fire_distances = np.zeros((num_envs, self._cell_indices.max() + 2), np.float32)
        self._get_fire_distances = lru_cache(MAX_CACHED_CELLS // self._fire_distances.shape[1])(
            self._compute_fire_distances
        )
        lengths = (fire.first_radius, fire.speed, fire.smoke_lead, fire.smoke_sight)
        self._fire_parameters = tuple(
            length / plan.cell_size for length in (*lengths, self.settings.radius)
        )
        low = np.array([0] * (self._readings.shape[1] + 2) + [-1, -1], np.float32)
        self._set_spaces(spaces.Box(low, np.ones_like(low)))
        # One reset raises early if the initial fire covers the plan.
        self._reset_episodes(np.arange(num_envs) == 0, {})

    def _compute_fire_distances(self, row: int, column: int) -> np.ndarray:
        distances = self._planner.compute_distances((row, column))[self._planner.passable]
        return np.minimum(np.append(distances, np.inf), UNREACHABLE_DISTANCE).astype(np.float32)

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        self._sample_poses(mask, options)
        for index in np.flatnonzero(mask).tolist():
            if "fire" in options:
                origin = self.plan.get_open_cell(options["fire"], "fire")
                self._fire_distances[index] = self._get_fire_distances(*origin)
            else:
                self._fire_distances[index] = self._sample_fire_distances(index)
        self._update_observations(mask)

    def _sample_fire_distances(self, index: int) -> np.ndarray:
        cell = self._cell_indices[int(self._episodes["y"][index]), int(self._episodes["x"][index])]
        first_radius, *_, robot_radius = self._fire_parameters
        for _attempt in range(MAX_ORIGIN_ATTEMPTS):
            origin_index = int(sample_uniform(self._rng_states, index) * len(self._origins))
            distances = self._get_fire_distances(*self._origins[origin_index].tolist())
            if distances[cell] > first_radius + robot_radius:
                return distances
        raise InputError(
            "fire.first_radius: a fire of that size leaves the robot no position to start from"
        )

    def _move_robots(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        previous_episodes = self._episodes.copy()
        super()._move_robots(actions, rewards, shaping)
        fire_arguments = (self._fire_distances, self._cell_indices, self._fire_parameters)
        _apply_fire_deaths(
            previous_episodes, self._episodes, *fire_arguments, self.settings.danger_reward, rewards
        )

    def _read_sensors(self, mask: np.ndarray) -> None:
        super()._read_sensors(mask)
        fire_arguments = (self._fire_distances, self._cell_indices, self._fire_parameters)
        sensor = (self._angles, self._ray_range_cells)
        _add_fire_readings(self._episodes, mask, *fire_arguments, *sensor, self._readings)

    def _get_observations(self) -> np.ndarray:
        x, y, heading = self.get_poses().T
        pose = (x / self.plan.width, 1 - y / self.plan.height)
        parts = [self._readings, *pose, np.cos(heading), np.sin(heading)]
        return np.column_stack(parts).astype(np.float32)

    def get_fire_arrival_steps(self, index: int) -> np.ndarray:
        """Returns the steps until flames reach each cell's center. This is hidden state."""
        fire_distances = self._fire_distances[index][self._cell_indices[1:-1, 1:-1]]
        first_radius, speed = self._fire_parameters[:2]
        return (fire_distances - first_radius) / speed - self._episodes["steps"][index]

    def get_state(self, name: str, env_indices: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """Adds `fire_arrival_steps`: [env, row, column], the steps until flames reach each cell."""
        if name == "fire_arrival_steps":
            return [self.get_fire_arrival_steps(index) for index in env_indices]
        return super().get_state(name, env_indices)

    def get_overlays(self, index: int) -> dict[rendering.Color, np.ndarray]:
        steps = self.get_fire_arrival_steps(index)
        return {rendering.SMOKE: steps <= self._smoke_lead_steps, rendering.FLAME: steps <= 0}


@numba.njit(cache=True)
def _apply_fire_deaths(
    previous_episodes: np.ndarray,
    episodes: np.ndarray,
    fire_distances: np.ndarray,
    cell_indices: np.ndarray,
    fire_parameters: tuple[float, ...],
    danger_reward: float,
    rewards: np.ndarray,
) -> None:
    """Ends each episode whose last move crossed a point that flames have reached by now."""
    first_radius, speed, _, _, radius = fire_parameters
    for index, episode in enumerate(episodes):
        start = previous_episodes[index]
        lethal_distance = first_radius + speed * episode.steps + radius
        dx, dy = episode.x - start.x, episode.y - start.y
        sample_count = 1 + int(math.hypot(dx, dy) / SAMPLE_SPACING)
        for sample in range(1, 1 + sample_count * (start.outcome == RUNNING)):
            fraction = sample / sample_count
            cell = cell_indices[int(start.y + fraction * dy), int(start.x + fraction * dx)]
            if fire_distances[index, cell] <= lethal_distance:
                rewards[index], episode.outcome = danger_reward, DIED


@numba.njit(cache=True)
def _add_fire_readings(
    episodes: np.ndarray,
    mask: np.ndarray,
    fire_distances: np.ndarray,
    cell_indices: np.ndarray,
    fire_parameters: tuple[float, ...],
    angles: np.ndarray,
    max_distance: float,
    readings: np.ndarray,
) -> None:
    """Marches along each ray to add flames and smoke, in long strides far from the smoke."""
    first_radius, speed, smoke_lead, smoke_sight, _ = fire_parameters
    for index in np.flatnonzero(mask):
        episode = episodes[index]
        flame_radius = first_radius + speed * episode.steps
        for ray_index, angle in enumerate(angles):
            ray = readings[index, 4 * ray_index : 4 * ray_index + 4]
            right, up = math.cos(episode.heading + angle), math.sin(episode.heading + angle)
            ray_length = max_distance * min(ray[WALL_READING], ray[EXIT_READING])
            distance = smoke_length = 0.0
            ray[SMOKE_READING] = 1
            while distance < ray_length - 1e-3:
                row, column = int(episode.y - distance * up), int(episode.x + distance * right)
                fire_distance = fire_distances[index, cell_indices[row, column]]
                if fire_distance <= flame_radius:
                    ray[DANGER_READING] = min(ray[DANGER_READING], distance / max_distance)
                smoke_clearance = fire_distance - flame_radius - smoke_lead
                smoke_length += SAMPLE_SPACING * (smoke_clearance <= 0)
                # A hidden wall has no distance to the fire, and smoke may be just behind it.
                stride = (smoke_clearance - 2) / MAX_DISTANCE_SLOPE
                distance += max(stride * (fire_distance < UNREACHABLE_DISTANCE), SAMPLE_SPACING)
                if smoke_length >= smoke_sight and distance < ray_length:
                    for kind in READINGS:
                        ray[kind] = ray[kind] if ray[kind] <= distance / max_distance else 1
                    ray[SMOKE_READING] = distance / max_distance
                    break
