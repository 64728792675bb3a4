"""The free area of a plan from which the robot cannot reach an exit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayout.envs.maps.floor_plan import EXIT, HIDDEN_WALL, FloorPlan
from wayout.envs.maps.transforms import get_center_indices, inflate_obstacles

MAX_UNREACHABLE_FRACTION = 0.05
# A region that is nowhere this wide (metres) is a sliver, such as the cavity of a wall.
SLIVER_WIDTH = 0.5
# A drawing has no reliable scale, so its limit is in pixels, or a fraction of its longer side.
DRAWING_SLIVER_PIXELS, DRAWING_SLIVER_FRACTION = 4, 0.02
# An enclosure below this fraction of its surroundings is a sealed pocket, not a building.
MIN_BUILDING_FRACTION = 0.02

type CellIndices = tuple[np.ndarray, np.ndarray]
"""Row indices and column indices."""


@dataclass(frozen=True, eq=False)
class Reachability:
    """Boolean masks over the cells of `plan`, for the centre of a robot of `radius` metres."""

    plan: FloorPlan
    radius: float
    is_open: np.ndarray
    is_reachable: np.ndarray
    is_unreachable: np.ndarray
    """Excludes slivers and an image's exterior."""
    unreachable_fraction: float

    def find_unreachable_position(self, cells: CellIndices | None = None) -> np.ndarray:
        """Returns the X,Y of the innermost unreachable cell, among `cells` if they are given."""
        from scipy import ndimage

        depth = ndimage.distance_transform_cdt(np.pad(self.is_unreachable, 1))[1:-1, 1:-1]
        rows, columns = np.nonzero(self.is_unreachable) if cells is None else cells
        index = depth[rows, columns].argmax()
        position = self.plan.get_cell_centers((rows[index], columns[index]))
        return position.round(2 if self.plan.origin else 0) + 0.0

    def find_unreachable_start(self, starts: Sequence[CellIndices]) -> np.ndarray | None:
        """Returns an X,Y in the first of the start regions that is cut off from the exits."""
        for cells in starts:
            reachable_count = np.count_nonzero(self.is_reachable[cells])
            unreachable_count = np.count_nonzero(self.is_unreachable[cells])
            limit = MAX_UNREACHABLE_FRACTION * (reachable_count + unreachable_count)
            if not reachable_count or unreachable_count > limit:
                return self.find_unreachable_position(cells)
        return None


def convert_indices(cells: CellIndices, source: FloorPlan, target: FloorPlan) -> CellIndices:
    """Returns the cells of `target` that contain the centres of these cells of `source`."""
    rows, columns = get_center_indices(source, target)
    return rows.ravel()[cells[0]], columns.ravel()[cells[1]]


def compute_reachability(
    source: FloorPlan,
    plan: FloorPlan,
    radius: float,
    moves_freely: bool,
    entrance: tuple[int, int] | None = None,
) -> Reachability:
    """Analyses `plan`, which is `source` resampled. With `entrance`, no other exit counts."""
    from scipy import ndimage

    cells = inflate_obstacles(plan, radius, moves_freely).cells
    is_open = cells <= EXIT
    labels, label_count = ndimage.label(is_open)
    has_exit = np.zeros(label_count + 1, bool)
    has_exit[labels[cells == EXIT] if entrance is None else labels[entrance]] = True
    is_reachable = has_exit[labels]

    sliver_width = _get_sliver_width(source)
    min_width = math.ceil((sliver_width - 2 * radius) / plan.cell_size)
    is_unreachable = remove_slivers(is_open & ~is_reachable, min_width, is_reachable)
    is_free = (source.cells <= EXIT)[get_center_indices(plan, source)]
    if radius or plan.cell_size > source.cell_size:
        # Rooms that the radius or the cell size blocks entirely have no open cell to label.
        margin = math.ceil(radius / plan.cell_size) + 2
        is_blocked = is_free & ~ndimage.maximum_filter(is_open, 2 * margin + 1)
        min_width = math.ceil(sliver_width / plan.cell_size)
        is_unreachable |= remove_slivers(is_blocked, min_width, is_reachable)

    is_counted = is_reachable & (cells != EXIT)
    if plan.is_image and is_unreachable.any():
        is_interior = ~_find_exterior(plan, is_reachable)
        is_unreachable &= is_interior
        is_counted &= is_interior
    unreachable_count = int(np.count_nonzero(is_unreachable))
    fraction = unreachable_count / max(unreachable_count + int(np.count_nonzero(is_counted)), 1)
    return Reachability(plan, radius, is_open, is_reachable, is_unreachable, fraction)


def remove_slivers(mask: np.ndarray, min_width: int, is_reachable: np.ndarray) -> np.ndarray:
    """Keeps the connected components of `mask` that contain a square of `min_width` cells.

    `min_width` is reduced where the reachable area is narrow too, as in a maze.
    """
    from scipy import ndimage

    if not mask.any():
        return mask
    while min_width > 1 and not erode_mask(is_reachable, 3 * min_width).any():
        min_width //= 2
    if min_width <= 1:
        return mask
    labels, label_count = ndimage.label(mask)
    is_wide = np.zeros(label_count + 1, bool)
    is_wide[labels[erode_mask(mask, min_width)]] = True
    return is_wide[labels]


def erode_mask(mask: np.ndarray, width: int) -> np.ndarray:
    """Returns the binary erosion of `mask` by a square of `width` cells."""
    from scipy import ndimage

    return ndimage.minimum_filter(mask, width, mode="constant")


def _get_sliver_width(source: FloorPlan) -> float:
    if source.origin or not source.is_image:
        return SLIVER_WIDTH
    pixel_count = max(DRAWING_SLIVER_PIXELS, DRAWING_SLIVER_FRACTION * max(source.cells.shape))
    return pixel_count * source.cell_size


def _find_exterior(plan: FloorPlan, is_reachable: np.ndarray) -> np.ndarray:
    """Returns the mask of the free space around the building in an image.

    A plan's edge is a wall, so free space at the edge may also be a room. A region in a corner is
    the exterior if it touches all four edges, or if walls enclose the reachable rooms.
    """
    from scipy import ndimage

    labels, _ = ndimage.label(plan.cells < EXIT)
    edges = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
    sizes = np.bincount(labels.ravel())
    reachable_sizes = np.bincount(labels[is_reachable], minlength=len(sizes))
    reachable_sizes[0] = 0
    enclosed_count = np.delete(reachable_sizes, np.concatenate(edges)).sum()
    is_exterior = np.zeros(labels.shape, bool)
    for label in set(labels[:: max(plan.height - 1, 1), :: max(plan.width - 1, 1)].flat) - {0}:
        surrounds_building = all(label in edge for edge in edges)
        if not reachable_sizes[label]:
            building_count = reachable_sizes.sum() if surrounds_building else enclosed_count
            if building_count >= MIN_BUILDING_FRACTION * sizes[label]:
                is_exterior |= labels == label
        elif surrounds_building and plan.origin is None:
            # The margin of a drawing must not dilute the fraction when the exit is outdoors.
            is_margin = labels == label
            for bounding_box in ndimage.find_objects((plan.cells >= HIDDEN_WALL).view(np.uint8)):
                is_margin[bounding_box] = False
            is_exterior |= is_margin
    return is_exterior
