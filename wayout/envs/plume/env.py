"""Track an odour to its source: the isotropic benchmark of Loisy and Heinonen (2023).

Observation: [column, row, hits]. The top bin of hits holds all higher counts.
Actions: up, down, left, right. A move off the grid leaves the robot in place.
Rewards: -1 a step.
End: the source's cell. Truncated after `max_steps`.
"""

from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from wayout.envs.core import rendering
from wayout.envs.core.base_env import RUNNING, SUCCEEDED, TIMED_OUT, BaseVectorEnv
from wayout.envs.core.rng import sample_uniform
from wayout.envs.maze.env import COLUMN_STEPS, ROW_STEPS
from wayout.envs.plume.config import PlumeSettings


def compute_hit_probabilities(settings: PlumeSettings) -> np.ndarray:
    """Returns P(hits) as [hits, row offset, column offset] of the source from the robot.

    The zero offset is at the center, where all probabilities are 0. For a robot in a cell, the
    window that starts at (size - 1 - row, size - 1 - column) aligns with the grid of sources.
    """
    from scipy import special

    row_offset, column_offset = np.ogrid[
        1 - settings.size : settings.size, 1 - settings.size : settings.size
    ]
    scaled_distances = (
        np.maximum(np.hypot(row_offset, column_offset), 1) / settings.dispersion_length
    )
    means = (
        settings.emission_rate
        * special.k0(scaled_distances)
        / np.log(2 * settings.dispersion_length)
    )
    counts = np.arange(len(settings.first_hit))[:, None, None]
    poisson_probabilities = means**counts * np.exp(-means) / special.factorial(counts)
    probabilities = np.concatenate([poisson_probabilities, special.pdtrc(counts[-1:], means)])
    probabilities[:, settings.size - 1, settings.size - 1] = 0
    return probabilities


@numba.njit(cache=True)
def get_neighbor(row: int, column: int, action: int, size: int) -> tuple[int, int]:
    row, column = row + ROW_STEPS[action], column + COLUMN_STEPS[action]
    return min(max(row, 0), size - 1), min(max(column, 0), size - 1)


class PlumeVectorEnv(BaseVectorEnv):
    settings_class = PlumeSettings
    settings: PlumeSettings

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        settings, size = self.settings, self.settings.size
        self.max_steps, self.hit_probabilities = (
            settings.max_steps,
            compute_hit_probabilities(settings),
        )
        self.set_source_power(1.0)
        self._hit_cdf = self.hit_probabilities.cumsum(0)[:-1]
        self._sources, self._hits = np.zeros((num_envs, 2), np.int64), np.zeros(num_envs, np.int64)
        high = np.array([size - 1, size - 1, len(settings.first_hit)], np.float32)
        self._set_spaces(spaces.Box(np.zeros(3, np.float32), high))

    def set_source_power(self, power: float) -> None:
        """Samples sources from the prior to this `power`. Below 1, far sources are more common."""
        half_size = self.settings.size // 2
        weights = self.hit_probabilities[1:, half_size:-half_size, half_size:-half_size] ** power
        beliefs = weights / weights.sum((1, 2), keepdims=True)
        # The first hit count and the source are sampled jointly.
        joint_cdf = (np.reshape(self.settings.first_hit, (-1, 1, 1)) * beliefs).cumsum()
        self._initial_state_cdf = joint_cdf / joint_cdf[-1]

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        if "start" in options:
            raise ValueError("a plume episode starts in the centre")
        state = (self._episodes, self._sources, self._hits, self._rng_states)
        _sample_initial_states(*state, mask, self._initial_state_cdf, self.settings.size)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        actions = actions.astype(np.int64, casting="same_kind")
        if not 0 <= actions.min() <= actions.max() < len(ROW_STEPS):
            raise ValueError("a plume action must be 0, 1, 2 or 3")
        rewards[self._outcomes == RUNNING] = self.settings.step_reward
        state = (self._episodes, self._sources, self._hits, self._rng_states)
        _apply_actions(*state, actions, self._hit_cdf, self.max_steps)

    def _get_observations(self) -> np.ndarray:
        return np.column_stack([self.get_poses() - 0.5, self._hits]).astype(np.float32)

    def _get_info(self) -> dict[str, Any]:
        # The benchmark counts steps. SPL would favor a different search strategy.
        return {"is_success": self._outcomes == SUCCEEDED}

    def get_poses(self) -> np.ndarray:
        return super().get_poses()[:, :2]

    def get_targets(self, index: int) -> np.ndarray:
        return self._sources[index, None, ::-1] + 0.5

    def get_overlays(self, index: int) -> dict[rendering.Color, np.ndarray]:
        size, (row, column) = self.settings.size, self._sources[index]
        no_hit_probabilities = self.hit_probabilities[0, size - 1 - row :, size - 1 - column :][
            :size, :size
        ]
        return {
            rendering.IN_VIEW: no_hit_probabilities < 0.99,
            rendering.RAY: no_hit_probabilities < 0.8,
        }

    def get_hazard_markers(self, index: int) -> np.ndarray:
        """Returns the robot's position if the last step had hits."""
        return self.get_poses()[index, None][: self._hits[index]]


@numba.njit(cache=True)
def _sample_initial_states(
    episodes: np.ndarray,
    sources: np.ndarray,
    hits: np.ndarray,
    rng_states: np.ndarray,
    mask: np.ndarray,
    initial_state_cdf: np.ndarray,
    size: int,
) -> None:
    for index in np.flatnonzero(mask):
        sample = int(
            np.searchsorted(initial_state_cdf, sample_uniform(rng_states, index), side="right")
        )
        hits[index] = 1 + sample // size**2
        sources[index, 0], sources[index, 1] = divmod(sample % size**2, size)
        episode = episodes[index]
        episode.x = episode.y = size // 2 + 1.5
        episode.steps, episode.outcome = 0, RUNNING


@numba.njit(cache=True)
def _apply_actions(
    episodes: np.ndarray,
    sources: np.ndarray,
    hits: np.ndarray,
    rng_states: np.ndarray,
    actions: np.ndarray,
    hit_cdf: np.ndarray,
    max_steps: int,
) -> None:
    size = (hit_cdf.shape[1] + 1) // 2
    for index, action in enumerate(actions):
        episode = episodes[index]
        if episode.outcome != RUNNING:
            continue
        row, column = get_neighbor(int(episode.y) - 1, int(episode.x) - 1, action, size)
        episode.y, episode.x = row + 1.5, column + 1.5
        episode.steps += 1
        row_offset, column_offset = sources[index, 0] - row, sources[index, 1] - column
        sample, hits[index] = sample_uniform(rng_states, index), 0
        if row_offset == column_offset == 0:
            episode.outcome = SUCCEEDED
            continue
        for threshold in hit_cdf[:, size - 1 + row_offset, size - 1 + column_offset]:
            hits[index] += sample >= threshold
        if episode.steps >= max_steps:
            episode.outcome = TIMED_OUT
