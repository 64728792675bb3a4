"""The base class of tasks whose goal is one of the plan's exits."""

from typing import Any

import numba
import numpy as np

from wayout.common.errors import InputError
from wayout.envs.core.base_env import RUNNING, BaseVectorEnv
from wayout.envs.core.exit_config import ExitSettings
from wayout.envs.core.rng import sample_uniform
from wayout.envs.maps.floor_plan import EXIT, START, FloorPlan
from wayout.envs.maps.shortest_paths import compute_exit_distances
from wayout.envs.maps.transforms import inflate_obstacles


class ExitVectorEnv(BaseVectorEnv):
    """A task whose goal is any of the plan's exits.

    `reset` also takes the options `heading`, in degrees, and `grid_poses`, an array [env, 3] like
    the result of `get_poses`, which plots use to evaluate a policy at given poses.
    """

    settings: ExitSettings

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        self.is_continuous = self.settings.is_continuous
        self.inflated_plan = inflate_obstacles(self.plan, self.settings.radius, self.is_continuous)
        cell_distances = compute_exit_distances(self.inflated_plan, diagonal=self.is_continuous)
        self.distances = cell_distances * self.plan.cell_size
        self.is_inside = np.isfinite(self.distances) & (self.plan.cells < EXIT)
        """The mask of the cells that are not exits and can reach one."""
        self.starts = self._find_starts(self.inflated_plan)
        self._padded_starts = self.starts + 1
        self._padded_distances = np.pad(self.distances, 1, constant_values=np.inf)

    def _find_starts(self, inflated_plan: FloorPlan) -> np.ndarray:
        """Returns the centers of the cells on which episodes may start, as grid points."""
        has_marked_starts = (self.plan.cells == START).any()
        is_allowed = (
            inflated_plan.cells == START if has_marked_starts else inflated_plan.cells < EXIT
        )
        cells = np.argwhere(is_allowed & np.isfinite(self.distances))
        if not len(cells):
            raise InputError(
                f"no {'start (S)' if has_marked_starts else 'free cell'} can reach an exit, with "
                f"cells of {self.plan.cell_size:g} m and a radius of {self.settings.radius:g} m"
            )
        return cells[:, ::-1] + 0.5

    def _get_start_distances(self) -> np.ndarray:
        columns, rows = self.starts.astype(int).T
        return self.distances[rows, columns]

    def _get_requested_start(self, point: tuple[float, float]) -> np.ndarray:
        if not np.isfinite(self.distances[self.plan.get_open_cell(point, "start")]):
            raise InputError(f"start {point[0]:g},{point[1]:g} cannot reach an exit")
        return self.plan.to_grid([point]) + 1

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        self._sample_poses(mask, options)
        if "grid_poses" in options:
            x, y, headings = np.transpose(options["grid_poses"])
            for key, values in (("x", x + 1), ("y", y + 1), ("heading", headings)):
                self._episodes[key][mask] = values[mask]
        self._update_observations(mask)

    def _sample_poses(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        has_start = "start" in options
        starts = self._get_requested_start(options["start"]) if has_start else self._padded_starts
        _sample_poses(self._episodes, mask, self._rng_states, starts, self._padded_distances)
        if "heading" in options:
            yaw = self.plan.origin[2] if self.plan.origin else 0.0
            self._episodes["heading"][mask] = np.radians(options["heading"]) - yaw

    def _update_observations(self, mask: np.ndarray) -> None:
        """Updates the sensor readings of the envs in `mask`, whose poses have changed."""


@numba.njit(cache=True)
def _sample_poses(
    episodes: np.ndarray,
    mask: np.ndarray,
    rng_states: np.ndarray,
    starts: np.ndarray,
    distances: np.ndarray,
) -> None:
    for index in range(len(episodes)):
        if mask[index]:
            episode = episodes[index]
            start = int(sample_uniform(rng_states, index) * len(starts))
            episode.x, episode.y = starts[start, 0], starts[start, 1]
            episode.heading = sample_uniform(rng_states, index) * 2 * np.pi
            episode.shortest = episode.remaining = distances[int(episode.y), int(episode.x)]
            episode.travelled, episode.steps, episode.outcome = 0.0, 0, RUNNING
