"""The lines of sight on a floor plan, without its hidden walls and markers."""

from dataclasses import replace

import numpy as np

from wayout.envs.fire_rescue.actions import MOVES, appears_free, count_visible_cells
from wayout.envs.maps.floor_plan import EXIT, FREE, FloorPlan

NO_CELL = -1
CLOSE_RANGE_METERS = 1.0


class VisibilityGraph:
    """Assigns an index to each cell that appears free. The package refers to cells by that index.

    Ranges are in cells. An image can rule out a person within `sight_range`, and a report needs an
    image from within `close_range`.
    """

    def __init__(self, plan: FloorPlan, sight_range: int) -> None:
        is_free = appears_free(plan.cells)
        visible_cells = np.where(is_free & (plan.cells != EXIT), np.uint8(FREE), plan.cells)
        self.plan, self.sight_range = replace(plan, cells=visible_cells), sight_range
        self.close_range = min(max(int(CLOSE_RANGE_METERS / plan.cell_size + 1e-9), 1), sight_range)
        # One extra distance class, so that a person at the limit is not confused with no person.
        self.detector_range = sight_range + 1
        self.cells = np.argwhere(is_free)
        """[cell, 2]: rows and columns."""
        self.cell_indices = np.full(is_free.shape, NO_CELL)
        """[row, column]: the inverse of `cells`."""
        self.cell_indices[is_free] = np.arange(len(self.cells))
        self.is_exit = visible_cells[is_free] == EXIT

        self.line_lengths = count_visible_cells(visible_cells, self.detector_range)[is_free]
        """[cell, direction]: the number of visible cells."""
        distances = np.arange(1, self.detector_range + 1)
        line_cells = self.cells[:, None, None] + MOVES[:, None] * distances[:, None]
        self.sight_lines = np.where(
            distances <= self.line_lengths[..., None], self.get_cell_indices(line_cells), NO_CELL
        )
        """[cell, direction, distance - 1]: the indices of the visible cells, or NO_CELL."""

    def get_cell_indices(self, cells: np.ndarray) -> np.ndarray:
        """Maps rows and columns [..., 2] to cell indices; NO_CELL if blocked or off the plan."""
        clipped = np.clip(cells, 0, np.subtract(self.cell_indices.shape, 1))
        indices = self.cell_indices[clipped[..., 0], clipped[..., 1]]
        return np.where((clipped == cells).all(-1), indices, NO_CELL)

    def locate(self, poses: np.ndarray) -> np.ndarray:
        """Maps observed poses [pose, (column, row, facing)] to cell indices."""
        return self.get_cell_indices(poses[:, 1::-1])
