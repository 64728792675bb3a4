"""Steer a robot out of a building, around danger, by its range sensors.

Observation: ray by ray, the distance / 20 m to the first wall, danger and exit, or 1 for none.
Actions: [-1, 1]^2, for a move of 0 to 0.5 m and, before it, a turn of -45 to 45 degrees.
Rewards: -1 a step, a further -1 for touching a wall; the last step pays +200 or -50 alone.
End: an exit or danger. Truncated after 200 steps.
"""

import math
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from wayout.envs.core.base_env import DIED, RUNNING, SUCCEEDED, TIMED_OUT
from wayout.envs.core.exit_env import ExitVectorEnv
from wayout.envs.core.rng import sample_normal_pair
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import (
    DANGER,
    EXIT,
    FREE,
    HIDDEN_WALL,
    UNKNOWN,
    WALL,
    make_kind_mask,
)
from wayout.envs.maps.ray_casting import RAY, build_ray_grid, cast_rays, get_cell_kind, init_ray
from wayout.envs.maps.shortest_paths import MAX_OCTILE_RATIO, interpolate_distance

RAY_BLOCKING_MASK = make_kind_mask(WALL, UNKNOWN, EXIT)
RAY_DETECTION_MASK = make_kind_mask(DANGER)
MOVE_BLOCKING_MASK = make_kind_mask(WALL, UNKNOWN, HIDDEN_WALL)
TERMINAL_MASK = make_kind_mask(DANGER, EXIT)
ROBOTS_PER_CAST = 32  # their rays fit in the L1 cache
WALL_GAP = 1e-3  # cells between a stopped robot and the wall


class EvacuationVectorEnv(ExitVectorEnv):
    settings_class = EvacuationSettings
    settings: EvacuationSettings
    max_steps: int
    values_per_ray = 3

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        settings = self.settings
        self.max_steps = settings.max_steps
        self._angles = np.radians(settings.get_ray_angles())
        self._ray_directions = np.stack([np.cos(self._angles), np.sin(self._angles)], axis=1)
        self._ray_range_cells = settings.ray_range / self.plan.cell_size
        # Sensors hit the real walls; moves collide with the inflated ones.
        self._sensor_grid = build_ray_grid(self.plan.cells)
        self._collision_grid = build_ray_grid(self.inflated_plan.cells)
        self._exit_distances = self._padded_distances / self.plan.cell_size
        self._readings = np.ones((num_envs, self.values_per_ray * len(self._angles)), np.float32)
        self._parameters = (
            self.plan.cell_size,
            settings.max_move,
            math.radians(settings.max_turn),
            settings.step_reward,
            settings.wall_reward,
            settings.danger_reward,
            settings.exit_reward,
            settings.progress_shaping,
            settings.travel_shaping,
        )
        self._set_spaces(spaces.Box(0, 1, self._readings.shape[1:], np.float32))

    def compute_required_steps(self) -> np.ndarray:
        # Distances are to an exit cell's centre, and an episode ends at its edge.
        distances = self._get_start_distances() / MAX_OCTILE_RATIO - self.plan.cell_size / 2
        return np.ceil(distances / self.settings.max_move)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        is_running = self._outcomes == RUNNING
        self._move_robots(actions, rewards, shaping)
        self._update_observations(is_running)

    def _move_robots(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        _move_robots(
            self._episodes,
            actions.astype(np.float64, order="C"),
            self._collision_grid,
            self._exit_distances,
            self._parameters,
            self.max_steps,
            rewards,
            shaping,
        )

    def _read_sensors(self, mask: np.ndarray) -> None:
        sensor = (self._sensor_grid, self._ray_directions, self._ray_range_cells)
        _cast_sensor_rays(self._episodes, mask, *sensor, self._readings)

    def _update_observations(self, mask: np.ndarray) -> None:
        self._read_sensors(mask)
        if self.settings.ray_noise:
            noise_std = self.settings.ray_noise / self.settings.ray_range
            _add_noise(self._readings, mask, self._rng_states, noise_std)

    def _get_observations(self) -> np.ndarray:
        return self._readings.copy()

    def get_ray_endpoints(self, index: int) -> np.ndarray:
        x, y, heading = self.get_poses()[index]
        stop_readings = np.delete(self._readings[index].reshape(len(self._angles), -1), 1, axis=1)
        lengths, angles = stop_readings.min(1) * self._ray_range_cells, heading + self._angles
        return np.stack([x + lengths * np.cos(angles), y - lengths * np.sin(angles)], 1)


@numba.njit(cache=True, error_model="numpy")
def _cast_sensor_rays(
    episodes: np.ndarray,
    mask: np.ndarray,
    grid: np.ndarray,
    directions: np.ndarray,
    max_distance: float,
    readings: np.ndarray,
) -> None:
    env_indices, ray_count = np.flatnonzero(mask), len(directions)
    rays, stride = np.empty(ROBOTS_PER_CAST * ray_count, RAY), readings.shape[1] // ray_count
    for chunk_start in range(0, len(env_indices), ROBOTS_PER_CAST):
        chunk = env_indices[chunk_start : chunk_start + ROBOTS_PER_CAST]
        for robot, index in enumerate(chunk):
            episode = episodes[index]
            cos, sin = math.cos(episode.heading), math.sin(episode.heading)
            for ray_index in range(ray_count):
                right = cos * directions[ray_index, 0] - sin * directions[ray_index, 1]
                up = sin * directions[ray_index, 0] + cos * directions[ray_index, 1]
                ray = rays[robot * ray_count + ray_index]
                init_ray(ray, grid, episode.x, episode.y, right, up, max_distance)
        cast_rays(grid, rays[: len(chunk) * ray_count], RAY_BLOCKING_MASK, RAY_DETECTION_MASK)
        for robot, index in enumerate(chunk):
            for ray_index in range(ray_count):
                ray = rays[robot * ray_count + ray_index]
                sees_exit, reading = ray.hit_kind == EXIT, ray.hit_distance / max_distance
                readings[index, stride * ray_index] = 1.0 if sees_exit else reading
                readings[index, stride * ray_index + 1] = ray.detected_distance / max_distance
                readings[index, stride * ray_index + 2] = reading if sees_exit else 1.0


@numba.njit(cache=True)
def _add_noise(
    readings: np.ndarray, mask: np.ndarray, rng_states: np.ndarray, noise_std: float
) -> None:
    for index in np.flatnonzero(mask):
        for column in range(readings.shape[1]):
            if readings[index, column] < 1:
                noise = noise_std * sample_normal_pair(rng_states, index)[0]
                readings[index, column] = min(max(readings[index, column] + noise, 0.0), 1.0)


@numba.njit(cache=True, error_model="numpy")
def _move_robots(
    episodes: np.ndarray,
    actions: np.ndarray,
    grid: np.ndarray,
    exit_distances: np.ndarray,
    parameters: tuple[float, ...],
    max_steps: int,
    rewards: np.ndarray,
    shaping: np.ndarray,
) -> None:
    cell_size, max_move, max_turn = parameters[:3]
    step_reward, wall_reward, danger_reward, exit_reward = parameters[3:7]
    progress_shaping, travel_shaping = parameters[7:]
    for value in actions.flat:
        if not math.isfinite(value):
            raise ValueError("an evacuation action must be finite")
    running_indices = [
        index for index in range(len(episodes)) if episodes[index].outcome == RUNNING
    ]
    moves, directions = np.empty(len(running_indices), RAY), np.empty((len(running_indices), 2))
    for robot, index in enumerate(running_indices):
        episode = episodes[index]
        episode.heading += max_turn * min(max(actions[index, 1], -1.0), 1.0)
        move_length = max_move / cell_size * (min(max(actions[index, 0], -1.0), 1.0) + 1) / 2
        right, up = math.cos(episode.heading), math.sin(episode.heading)
        directions[robot, 0], directions[robot, 1] = right, -up
        init_ray(moves[robot], grid, episode.x, episode.y, right, up, move_length + WALL_GAP)
    cast_rays(grid, moves, MOVE_BLOCKING_MASK, TERMINAL_MASK)

    for robot, index in enumerate(running_indices):
        episode, move = episodes[index], moves[robot]
        right, down = directions[robot, 0], directions[robot, 1]
        distance = max(move.hit_distance - WALL_GAP, 0.0)
        terminal_kind = (
            move.detected_kind if move.detected_distance <= move.max_distance - WALL_GAP else FREE
        )
        if terminal_kind == DANGER:
            distance = min(distance, move.detected_distance)
        new_x, new_y = episode.x + distance * right, episode.y + distance * down
        final_kind = get_cell_kind(grid, new_x, new_y)
        if final_kind > DANGER or (final_kind >= EXIT and terminal_kind == FREE):
            distance = 0.0  # rounding, on a move that grazes a cell's side
        else:
            episode.x, episode.y = new_x, new_y
        episode.travelled += distance * cell_size
        episode.steps += 1

        remaining = episode.remaining
        if terminal_kind == EXIT:
            rewards[index], episode.outcome, remaining = exit_reward, SUCCEEDED, 0.0
        elif terminal_kind == DANGER:
            rewards[index], episode.outcome = danger_reward, DIED
        else:
            rewards[index] = step_reward + (wall_reward if move.hit_kind != FREE else 0.0)
            if math.isfinite(exit_distances[int(episode.y), int(episode.x)]):
                remaining = cell_size * interpolate_distance(exit_distances, episode.x, episode.y)
            if episode.steps >= max_steps:
                episode.outcome = TIMED_OUT
        progress = episode.remaining - remaining
        shaping[index] = progress_shaping * progress - travel_shaping * distance * cell_size
        episode.remaining = remaining
