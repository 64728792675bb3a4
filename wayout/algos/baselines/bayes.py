"""The `bayes` baseline of the source task."""

import numpy as np
from scipy import ndimage

from wayout.algos.baselines.source_seeker import SourceSeekerBaseline
from wayout.algos.estimation.source_belief import READING_BINS, SourceBelief, digitize_readings
from wayout.algos.estimation.source_grid import MAX_DETOUR_TABLE_SIZE, get_source_grid
from wayout.algos.planning.mcts import make_root_paths
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.source_seeking.config import SourceSettings
from wayout.envs.source_seeking.env import compute_signal
from wayout.envs.source_seeking.motion import make_motion_model

SAMPLES_PER_BIN = 4000
START_SAMPLE_COUNT = 500


class BayesAgent(SourceSeekerBaseline[SourceBelief]):
    """A grid filter with the true signal model and the true distribution of episodes.

    It takes the move that maximizes the expected exp(-distance / `horizon`), both in metres. The
    filter has up to `grid_point_count` candidate source positions.
    """

    inputs_description = (
        "its observations, the plan, the true signal model, and how episodes are drawn"
    )

    def __init__(
        self, task_info: TaskInfo, grid_point_count: int = 2400, horizon: float = 1.9
    ) -> None:
        motion = make_motion_model(task_info)
        point_count = min(grid_point_count, MAX_DETOUR_TABLE_SIZE // motion.plan.free_cell_count)
        self._grid = get_source_grid(motion, point_count)
        super().__init__(task_info, belief := SourceBelief(self._grid))
        self._settings, self._rng = task_info.get_settings(SourceSettings), np.random.default_rng(0)
        belief.likelihoods = _estimate_likelihoods(self._settings, belief, self._rng)
        belief.prior = self._compute_prior
        self._ring_values = np.exp(-belief.get_ring_distances() / horizon)
        self._source_weights: np.ndarray | None = None

    def _compute_prior(self, starts: np.ndarray) -> np.ndarray:
        """Returns the unnormalized P(source | start), as [start, grid point]."""
        if self._source_weights is None:
            self._source_weights = self._compute_source_weights(starts)
        return self._source_weights * self._get_valid_start_fractions(starts) + 1e-12

    def _compute_source_weights(self, starts: np.ndarray) -> np.ndarray:
        """Returns P(source) / (the area of its valid starts), for each grid point.

        All episodes of a task start in one connected component, which `starts` reveal.
        """
        grid, plan, rng = self._grid, self._grid.motion.plan, self._rng
        labels, _ = ndimage.label(grid.motion.is_free)
        is_connected = labels == labels[grid.motion.get_cells(starts)].max()
        corners = np.argwhere(is_connected)[:, ::-1]
        samples = rng.choice(corners, START_SAMPLE_COUNT) + rng.random((START_SAMPLE_COUNT, 2))
        start_areas = self._get_valid_start_fractions(samples).mean(0) + 0.01
        margins = np.minimum(grid.points, plan.cells.shape[::-1] - grid.points).min(1)
        limit = self._settings.source_margin
        return self._get_fraction_beyond(plan.cell_size * margins, limit) / start_areas

    def _get_valid_start_fractions(self, starts: np.ndarray) -> np.ndarray:
        distances = self._grid.get_distances(starts)
        return self._get_fraction_beyond(distances, self._settings.start_distance)

    def _get_fraction_beyond(self, distances: np.ndarray, limit: float) -> np.ndarray:
        """Returns the fraction of each grid point's square that is farther than `limit` metres."""
        return np.clip((distances - limit) / self._grid.spacing + 0.5, 0, 1)

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        rings = self.memory.compute_features(env_indices, make_root_paths(env_indices))[0]
        return (rings[:, 1:] @ self._ring_values).argmax(1)


def _estimate_likelihoods(
    settings: SourceSettings, belief: SourceBelief, rng: np.random.Generator
) -> np.ndarray:
    """Returns P(reading bin), as [is occluded, distance bin, reading bin], by Monte Carlo.

    The source is uniform over the square around a grid point.
    """
    grid = belief.grid
    radial, lateral = rng.uniform(-0.5, 0.5, (2, SAMPLES_PER_BIN)) * grid.spacing
    noise = rng.normal(settings.noise_mean, settings.noise_variance**0.5, (2, SAMPLES_PER_BIN))
    distances = np.hypot(grid.get_bin_distances()[:, None] + radial, lateral)
    readings = compute_signal(settings, distances, np.arange(2)[:, None, None]) + np.hypot(*noise)
    bins = digitize_readings(belief.scale_readings(readings))
    return np.apply_along_axis(np.bincount, 2, bins, minlength=READING_BINS) / SAMPLES_PER_BIN
