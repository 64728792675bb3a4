"""The candidate source positions of a grid filter. Settings import it, so it imports no Numba."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import FloorPlan

if TYPE_CHECKING:
    from wayout.envs.source_seeking.motion import MotionModel

# Bins are uniform in sqrt(distance), so they are finest near the source, where the signal is steep.
DISTANCE_BINS = 128
MAX_DETOUR_TABLE_SIZE = 300_000_000


def check_detour_table_size(plan: FloorPlan, candidate_count: int) -> None:
    """Raises InputError if the table of detours [free cell, candidate] would be too large."""
    size = plan.free_cell_count * candidate_count
    has_walls = plan.free_cell_count < plan.cells.size
    if has_walls and size > MAX_DETOUR_TABLE_SIZE:
        raise InputError(
            f"free cells x places is {size:,}, past the limit of {MAX_DETOUR_TABLE_SIZE:,}; "
            "raise task.cell_size, or lower algorithm.places"
        )


class SourceGrid:
    """A regular lattice of about `candidate_count` grid points in the plan's free space.

    Distances are in metres. A detour is the length that walls add to the path between two points.
    """

    def __init__(self, motion: MotionModel, candidate_count: int) -> None:
        self.motion, plan = motion, motion.plan
        spacing_cells = np.sqrt(motion.is_free.sum() / candidate_count)
        x, y = (_compute_centers(length, spacing_cells) for length in (plan.width, plan.height))
        points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        self.points = points[motion.is_free[motion.get_cells(points)]]
        self.spacing = spacing_cells * plan.cell_size
        self.diagonal = plan.cell_size * np.hypot(plan.width, plan.height)
        self.detours = np.zeros((1, len(self.points)), np.float32)
        """[free cell, candidate]; a single row of zeros if the plan has no walls."""
        self.detour_indices = np.zeros(plan.cells.shape, np.int64)
        """[row, column]: each cell's index into `detours`."""
        if motion.has_walls:
            check_detour_table_size(plan, candidate_count)
            self.detours = np.empty((plan.free_cell_count, len(self.points)), np.float32)
            for candidate, point in enumerate(self.points):
                self.detours[:, candidate] = motion.compute_detours(point)[motion.is_free]
            self.detour_indices[motion.is_free] = np.arange(len(self.detours))
        max_detour = self.detours.max(where=np.isfinite(self.detours), initial=0)
        self.max_path_length = self.diagonal + max_detour

    def digitize_distances(self, distances: np.ndarray) -> np.ndarray:
        bins = DISTANCE_BINS * np.sqrt(distances / self.diagonal)
        return np.minimum(bins, DISTANCE_BINS - 1).astype(int)

    def get_bin_distances(self) -> np.ndarray:
        """Returns the distance at the centre of each bin of `digitize_distances`."""
        return self.diagonal * ((np.arange(DISTANCE_BINS) + 0.5) / DISTANCE_BINS) ** 2

    def get_distances(self, points: np.ndarray) -> np.ndarray:
        """Returns the Euclidean distances [point, candidate] from grid points [point, 2]."""
        return self.motion.get_distance(points[:, None], self.points)

    def get_detours(self, points: np.ndarray) -> np.ndarray:
        """Returns the detours [point, candidate] from grid points [point, 2]."""
        return self.detours[self.detour_indices[self.motion.get_cells(points)]]


def _compute_centers(length: int, spacing: float) -> np.ndarray:
    count = max(round(length / spacing), 1)
    return (np.arange(count) + 0.5) * length / count


@dataclass(frozen=True)
class _MotionKey:
    """Compares motion models by content."""

    content: tuple[str, float, float]
    motion: MotionModel = field(compare=False)


@lru_cache(maxsize=1)
def _build_source_grid(key: _MotionKey, candidate_count: int) -> SourceGrid:
    return SourceGrid(key.motion, candidate_count)


def get_source_grid(motion: MotionModel, candidate_count: int) -> SourceGrid:
    """Caches the last grid: each evaluation builds a policy, and the detours take seconds."""
    content = (motion.plan.compute_fingerprint(), motion.step_length, motion.found_within)
    return _build_source_grid(_MotionKey(content, motion), candidate_count)
