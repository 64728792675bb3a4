"""A grid filter over the source's position, and its features at the nodes of a tree search."""

import math
from collections.abc import Callable

import numba
import numpy as np

from wayout.algos.estimation.observation_history import SourceMemory
from wayout.algos.estimation.source_grid import SourceGrid
from wayout.envs.source_seeking.motion import HEADING_COUNT, NO_MOVE

# Bins of asinh(reading), which cover readings up to 80,000.
READING_BINS, READING_BIN_WIDTH = 96, 0.125
# The features of a belief at a position are its probability mass in rings of path length.
RING_COUNT = 24
PARTICLE_COUNT = 128
# The true signal may differ from the model, so no reading or visit excludes a candidate entirely.
PROBABILITY_FLOOR = 1e-4
MIN_MISS_PROBABILITY = 0.02


def digitize_readings(scaled_readings: np.ndarray) -> np.ndarray:
    return np.clip(scaled_readings / READING_BIN_WIDTH, 0, READING_BINS - 1).astype(int)


class SourceBelief(SourceMemory):
    """`arrays["weights"]` [env, candidate] is the posterior over the candidates of `grid`."""

    likelihoods: np.ndarray
    """[is occluded, distance bin, reading bin]: the probability of the reading."""
    prior: Callable[[np.ndarray], np.ndarray]
    """Maps start positions [episode, 2] to unnormalized weights [episode, candidate]."""

    def __init__(self, grid: SourceGrid) -> None:
        count = len(grid.points)
        super().__init__(grid.motion, weights=(count,), particles=(PARTICLE_COUNT, 2))
        self.grid = grid

    def get_ring_distances(self) -> np.ndarray:
        """Returns each ring's path length in metres."""
        return self.grid.max_path_length * np.linspace(0, 1, RING_COUNT) ** 2

    def _add_readings(
        self, readings: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        grid, points = self.grid, self.arrays["points"][env_indices]
        weights = self.arrays["weights"][env_indices]
        if is_first.any():
            prior = self.prior(points[is_first])
            weights[is_first] = prior / prior.sum(1, keepdims=True) + PROBABILITY_FLOOR / len(
                grid.points
            )
        distances = grid.get_distances(points)
        is_occluded = self.motion.is_occluded(points[:, None], grid.points).astype(int)
        reading_bins = digitize_readings(readings)[:, None]
        weights *= (
            self.likelihoods[is_occluded, grid.digitize_distances(distances), reading_bins]
            + PROBABILITY_FLOOR
        )
        path_lengths = distances + grid.get_detours(points)
        weights *= _compute_miss_probability(path_lengths, self.motion.found_within, grid.spacing)
        weights = np.where(np.isfinite(path_lengths), weights, 0) + 1e-30
        weights /= weights.sum(1, keepdims=True)
        self.arrays["weights"][env_indices] = weights
        self.arrays["particles"][env_indices] = _resample_particles(weights)

    def compute_features(
        self, env_indices: np.ndarray, paths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both inputs are [node, 1 + move, ring]: the mass per ring, then each move's change."""
        grid = self.grid
        rings = _compute_ring_masses(
            self.arrays["particles"],
            env_indices,
            paths,
            self.simulate_paths(env_indices, paths),
            (grid.points, grid.detours, grid.detour_indices),
            (
                self.motion.plan.cell_size,
                self.motion.found_within,
                grid.spacing,
                grid.max_path_length,
            ),
        )
        return rings, rings


@numba.vectorize(["float64(float64, float64, float64)"], cache=True)
def _compute_miss_probability(path_length: float, found_within: float, spacing: float) -> float:
    """Returns the probability of not finding a source near a candidate at `path_length`."""
    return min(max((path_length - found_within) / spacing + 0.5, MIN_MISS_PROBABILITY), 1.0)


@numba.njit(cache=True)
def _resample_particles(weights: np.ndarray) -> np.ndarray:
    """Systematic resampling into [env, particle, (candidate, mass)]. Unused ones have mass 0."""
    particles = np.zeros((len(weights), PARTICLE_COUNT, 2))
    for env_index in range(len(weights)):
        cumulative_weight, draw_count, particle = 0.0, 0, 0
        for candidate in range(weights.shape[1]):
            cumulative_weight += weights[env_index, candidate]
            next_count = min(int(cumulative_weight * PARTICLE_COUNT + 0.5), PARTICLE_COUNT)
            if next_count > draw_count:
                particles[env_index, particle, 0] = candidate
                particles[env_index, particle, 1] = (next_count - draw_count) / PARTICLE_COUNT
                draw_count, particle = next_count, particle + 1
    return particles


@numba.njit(cache=True, fastmath={"contract", "reassoc", "arcp", "afn"}, error_model="numpy")
def _compute_ring_masses(
    particles: np.ndarray,
    env_indices: np.ndarray,
    paths: np.ndarray,
    positions: np.ndarray,
    grid_arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    lengths: tuple[float, float, float, float],
) -> np.ndarray:
    """Mass that a move would find is put in ring 0. Mass found along the node's path is removed."""
    points, detours, detour_indices = grid_arrays
    cell_size, found_within, spacing, max_path_length = lengths
    rings = np.zeros((len(env_indices), 1 + HEADING_COUNT, RING_COUNT), np.float32)
    candidates, masses = np.empty(PARTICLE_COUNT, np.int64), np.empty(PARTICLE_COUNT, np.float32)
    path_lengths = np.empty(PARTICLE_COUNT, np.float32)
    for node, env_index in enumerate(env_indices):
        count, depth = 0, paths.shape[1]
        while count < PARTICLE_COUNT and particles[env_index, count, 1]:
            candidates[count] = particles[env_index, count, 0]
            masses[count] = particles[env_index, count, 1]
            count += 1
        for step in range(min(depth, 1), positions.shape[1]):
            is_on_path = 0 < step <= depth and paths[node, step - 1] != NO_MOVE
            if step < depth and not is_on_path:
                continue
            x, y = positions[node, step, 0], positions[node, step, 1]
            row = min(int(y), len(detour_indices) - 1)
            cell = detour_indices[row, min(int(x), detour_indices.shape[1] - 1)]
            for i in range(count):
                dx, dy = points[candidates[i], 0] - x, points[candidates[i], 1] - y
                length = cell_size * math.sqrt(dx * dx + dy * dy) + detours[cell, candidates[i]]
                path_lengths[i] = min(length, max_path_length)
            for i in range(count * is_on_path):
                masses[i] *= _compute_miss_probability(path_lengths[i], found_within, spacing)
            for i in range(count * (step >= depth)):
                channel, mass = step - depth, masses[i]
                if channel:
                    mass *= _compute_miss_probability(path_lengths[i], found_within, spacing)
                    rings[node, channel, 0] += masses[i] - mass
                radius = (RING_COUNT - 1.001) * math.sqrt(path_lengths[i] / max_path_length)
                ring = int(radius)
                rings[node, channel, ring] += mass * (ring + 1 - radius)
                rings[node, channel, ring + 1] += mass * (radius - ring)
        for channel in range(1, 1 + HEADING_COUNT):
            for ring in range(RING_COUNT):
                rings[node, channel, ring] -= rings[node, 0, ring]
    return rings
