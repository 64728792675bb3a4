"""Find the hidden source of a signal, from noisy readings of its strength.

Observation: [x, y, reading], with x and y in metres.
Actions: 8 headings, 45 degrees apart and anticlockwise from +x; each moves 1 m.
Rewards: -1 a step.
End: a move that ends within 1 m of the source, with no wall between. Truncated after 100 steps.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from wayout.common.errors import InputError
from wayout.envs.core.base_env import RUNNING, SUCCEEDED, TIMED_OUT, BaseVectorEnv
from wayout.envs.core.rng import sample_normal_pair, sample_uniform
from wayout.envs.maps.shortest_paths import MAX_OCTILE_RATIO
from wayout.envs.source_seeking.config import SourceSettings
from wayout.envs.source_seeking.motion import HEADING_COUNT, MotionModel, apply_moves

STARTS_PER_SOURCE = 2000
START_CHECK_EPISODES = 200


class GroundTruth(NamedTuple):
    """Hidden state at query points, each field [env, point], for training labels and plots."""

    signal: np.ndarray
    manhattan_distance: np.ndarray
    path_length: np.ndarray
    is_found: np.ndarray


def compute_signal(
    settings: SourceSettings, distances: np.ndarray, is_occluded: ArrayLike
) -> np.ndarray:
    """Returns the noiseless signal at `distances` from the source, in metres."""
    scaled = distances / settings.signal_scale
    if settings.signal_law == "exponential":
        fractions = np.exp(-scaled)
    else:
        fractions = 1 / (1 + scaled ** (2 if settings.signal_law == "inverse_square" else 1))
    return settings.signal_strength * fractions * np.where(is_occluded, settings.through_walls, 1.0)


class SourceSeekingVectorEnv(BaseVectorEnv):
    """`reset` also takes the option `source`, a point as X,Y."""

    settings_class = SourceSettings
    settings: SourceSettings
    max_steps: int
    samples_required_steps = True

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        settings, plan = self.settings, self.plan
        self.motion = motion = MotionModel(plan, settings.step_length, settings.found_within)
        self.max_steps = settings.max_steps
        self.sources, self._points = np.zeros((num_envs, 2)), np.zeros((num_envs, 2))
        self._observations = np.zeros((num_envs, 3), np.float32)
        self._detours = np.zeros((num_envs * motion.has_walls, *plan.cells.shape), np.float32)
        self._fixed_source = np.empty((0, 2))
        if settings.source is not None:
            self._fixed_source = plan.to_grid([settings.source])
        self.free_corners = self._find_free_corners()
        self._check_starts()
        corners = motion.frame.from_grid(
            [(x, y) for x in (0, plan.width) for y in (0, plan.height)]
        )
        low, high = np.append(corners.min(0), 0), np.append(corners.max(0), np.finfo("f4").max)
        self._set_spaces(spaces.Box(low.astype("f4"), high.astype("f4")))

    def _find_free_corners(self) -> np.ndarray:
        """Returns the cell corners of the fixed source's connected component, or the largest."""
        from scipy import ndimage

        labels, _ = ndimage.label(self.motion.is_free)
        sizes = np.bincount(labels.ravel())
        label = 1 + sizes[1:].argmax()
        if len(self._fixed_source):
            label = labels[self.motion.get_cells(self._fixed_source[0])]
        return np.argwhere(labels == label)[:, ::-1].astype(float, order="C")

    def _sample_starts_and_sources(
        self, rng_states: np.ndarray, env_indices: np.ndarray, max_attempts: int
    ) -> tuple[np.ndarray, ...]:
        """Returns the grid points of starts and sources; NaN where all attempts failed."""
        cell_size, settings = self.plan.cell_size, self.settings
        min_distances = (settings.start_distance / cell_size, settings.source_margin / cell_size)
        layout = (self.free_corners, self._fixed_source, min_distances, self.plan.cells.shape)
        return _sample_starts_and_sources(rng_states, env_indices, *layout, max_attempts)

    def _check_starts(self) -> None:
        rng_states = np.arange(START_CHECK_EPISODES, dtype=np.uint64)
        starts, _ = self._sample_starts_and_sources(rng_states, np.arange(START_CHECK_EPISODES), 1)
        if np.isfinite(starts).mean() < 0.02:
            raise InputError(
                f"start_distance: almost no free position is {self.settings.start_distance:g} m "
                f"from a source that is {self.settings.source_margin:g} m inside the plan's edge"
            )

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        env_indices = np.flatnonzero(mask)
        self._points[env_indices], self.sources[env_indices] = self._sample_starts_and_sources(
            self._rng_states, env_indices, 2**40
        )
        for name, points in (("start", self._points), ("source", self.sources)):
            if name in options:
                self.plan.get_open_cell(options[name], name)
                points[env_indices] = self.plan.to_grid(options[name])
        for env_index in env_indices if self.motion.has_walls else ():
            self._detours[env_index] = self.motion.compute_detours(self.sources[env_index])
        truth = self._read_sensors(env_indices)
        shortest = np.maximum(truth.path_length[:, 0] - self.settings.found_within, 0)
        self._episodes["shortest"][mask], self._outcomes[mask] = shortest, RUNNING
        self._episodes["travelled"][mask] = self._episodes["steps"][mask] = 0

    def compute_required_steps(self) -> np.ndarray:
        longest_step = MAX_OCTILE_RATIO * self.settings.step_length
        return np.ceil(self._sample_shortest_lengths() / longest_step)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        actions, motion = actions.astype(np.int64, casting="same_kind"), self.motion
        if not 0 <= actions.min() <= actions.max() < HEADING_COUNT:
            raise ValueError("a source-seeking action must be an integer from 0 to 7")
        env_indices, episodes = np.flatnonzero(self._outcomes == RUNNING), self._episodes
        starts = self._points[env_indices]
        ends = apply_moves(
            starts, actions[env_indices], motion.steps, motion.grid, motion.has_walls
        )
        episodes["travelled"][env_indices] += motion.get_distance(starts, ends)
        episodes["steps"][env_indices] += 1
        self._points[env_indices], rewards[env_indices] = ends, self.settings.step_reward
        self._outcomes[env_indices[episodes["steps"][env_indices] >= self.max_steps]] = TIMED_OUT
        self._outcomes[env_indices[self._read_sensors(env_indices).is_found[:, 0]]] = SUCCEEDED

    def _read_sensors(self, env_indices: np.ndarray) -> GroundTruth:
        settings, points = self.settings, self._points[env_indices]
        truth = self.get_ground_truth(env_indices, points[:, None])
        noise = _sample_noise(
            self._rng_states, env_indices, settings.noise_mean, math.sqrt(settings.noise_variance)
        )
        self._observations[env_indices, :2] = self.motion.frame.from_grid(points)
        self._observations[env_indices, 2] = truth.signal[:, 0] + noise
        return truth

    def get_ground_truth(self, env_indices: np.ndarray, points: np.ndarray) -> GroundTruth:
        """Returns the hidden state at the grid `points` [env, point, 2]. Lengths are in metres."""
        motion, sources = self.motion, self.sources[env_indices, None]
        path_lengths = distances = motion.get_distance(points, sources)
        is_occluded = motion.is_occluded(points, sources)
        if motion.has_walls:
            path_lengths = (
                distances + self._detours[(env_indices[:, None], *motion.get_cells(points))]
            )
        return GroundTruth(
            compute_signal(self.settings, distances, is_occluded),
            self.plan.cell_size * np.abs(points - sources).sum(-1),
            path_lengths,
            (distances <= self.settings.found_within) & ~is_occluded,
        )

    def _get_observations(self) -> np.ndarray:
        return self._observations.copy()

    def get_poses(self) -> np.ndarray:
        return self._points.copy()

    def get_targets(self, index: int) -> np.ndarray:
        return self.sources[index, None]


@numba.njit(cache=True)
def _sample_starts_and_sources(
    rng_states: np.ndarray,
    env_indices: np.ndarray,
    corners: np.ndarray,
    fixed_source: np.ndarray,
    min_distances: tuple[float, float],
    shape: tuple[int, int],
    max_attempts: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Resamples a source that has no distant enough start, up to `max_attempts` times."""
    start_distance, margin = min_distances
    starts, sources = np.full((len(env_indices), 2), np.nan), np.full((len(env_indices), 2), np.nan)
    for index, env_index in enumerate(env_indices):
        for _ in range(max_attempts):
            x, y = _sample_free_point(rng_states, env_index, corners)
            if len(fixed_source):
                x, y = fixed_source[0, 0], fixed_source[0, 1]
            elif min(x, y, shape[1] - x, shape[0] - y) < margin:
                continue
            for _ in range(STARTS_PER_SOURCE):
                start = _sample_free_point(rng_states, env_index, corners)
                if math.hypot(start[0] - x, start[1] - y) >= start_distance:
                    starts[index, 0], starts[index, 1] = start
                    sources[index, 0], sources[index, 1] = x, y
                    break
            if not math.isnan(starts[index, 0]):
                break
    return starts, sources


@numba.njit(cache=True)
def _sample_free_point(
    rng_states: np.ndarray, env_index: int, corners: np.ndarray
) -> tuple[float, float]:
    cell = int(sample_uniform(rng_states, env_index) * len(corners))
    x = corners[cell, 0] + sample_uniform(rng_states, env_index)
    return x, corners[cell, 1] + sample_uniform(rng_states, env_index)


@numba.njit(cache=True)
def _sample_noise(
    rng_states: np.ndarray, env_indices: np.ndarray, mean: float, std: float
) -> np.ndarray:
    lengths = np.empty(len(env_indices))
    for index, env_index in enumerate(env_indices):
        x, y = sample_normal_pair(rng_states, env_index)
        lengths[index] = math.hypot(mean + std * x, mean + std * y)
    return lengths
