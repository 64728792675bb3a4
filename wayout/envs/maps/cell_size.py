"""Selection of a default cell size that keeps open the paths of the plan's own resolution.

The reference is what `wayout route --radius` searches. A candidate grid is compared with it by
connectivity and by path length, so a closed door is detected even if a detour exists.
Stored runs depend on the result: a change to it needs a new version of the stored plan format.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import EXIT, Cell, FloorPlan
from wayout.envs.maps.reachability import (
    MAX_UNREACHABLE_FRACTION,
    SLIVER_WIDTH,
    CellIndices,
    compute_reachability,
    convert_indices,
    erode_mask,
    remove_slivers,
)
from wayout.envs.maps.transforms import get_center_indices, inflate_obstacles, resample_plan

MAX_REFINED_CELLS = 10_000_000
# A path is closed if its length exceeds ratio x the reference length + slack (metres).
DETOUR_RATIO, DETOUR_SLACK = 1.25, 3.0
# A region is significant if it holds a square of this side (metres), unlike the gaps between
# furniture; or if it has this area (square metres), or this fraction of the free area.
MIN_ROOM_SIDE, MIN_REGION_AREA, MIN_REGION_FRACTION = 1.0, 4.0, 0.02
# Without exits, episodes use connected components of at least this fraction of the largest.
MIN_COMPONENT_FRACTION = 0.1


class GridLoss(NamedTuple):
    """What a candidate grid loses from the reference. Tuples compare from most to least severe."""

    marker_count: int
    disconnected_fraction: float
    detour_fraction: float


def iter_cell_sizes(
    file_cell_size: float, coarsest_cell_size: float, moves_freely: bool
) -> Iterator[float]:
    """Yields candidates in descending order, aligned with the file's cells after the first."""
    yield coarsest_cell_size
    multiple = math.ceil(coarsest_cell_size / file_cell_size - 1e-6) - 1
    while multiple >= 1:
        yield round(multiple * file_cell_size, 12) if multiple > 1 else file_cell_size
        multiple = min(multiple - 1, math.ceil(0.8 * multiple))
    # A continuous robot must fit on the whole of a cell, and the reference only on its centre.
    if moves_freely:
        yield from (file_cell_size / divisor for divisor in (2, 4, 8))


def select_cell_size(
    plan: FloorPlan,
    cell_sizes: Sequence[float],
    radius: float,
    moves_freely: bool,
    markers: Sequence[CellIndices],
    uses_exits: bool,
    is_within_limits: Callable[[FloorPlan], bool],
) -> float:
    """Returns the first of `cell_sizes` that closes no path, or else the one that closes least.

    `markers` are groups of cells, such as start regions, that must each stay connected.
    """
    max_cell_count = max(MAX_REFINED_CELLS, plan.cells.size)
    candidate_sizes = [
        size
        for size in cell_sizes
        if plan.cells.size * (plan.cell_size / size) ** 2 <= max_cell_count
    ]
    if len(candidate_sizes) <= 1 or not is_within_limits(resample_plan(plan, candidate_sizes[0])):
        return cell_sizes[0]
    reference = _ReferenceGrid(plan, radius, markers, uses_exits)
    losses: dict[float, GridLoss] = {}
    for cell_size in candidate_sizes:
        if not is_within_limits(candidate := resample_plan(plan, cell_size)):
            break
        losses[cell_size] = reference.compute_loss(candidate, moves_freely)
        if not any(losses[cell_size]):
            break
    # If no candidate is lossless, a finer grid must gain a whole percent to justify its cost.
    best_size = min(losses, key=lambda size: (any(losses[size]), *np.round(losses[size], 2)))
    if (fraction := losses[best_size].disconnected_fraction) > MAX_UNREACHABLE_FRACTION and not (
        uses_exits or markers
    ):
        raise InputError(
            f"cells of {best_size:g} m disconnect {fraction:.1%} of the free area, and no finer "
            "grid within this task's limits connects it; widen the doors with task.openings, or "
            "set task.cell_size to use only the connected area"
        )
    if moves_freely and not markers:
        # A continuous robot also fits between the centres of the reference's cells.
        for cell_size in candidate_sizes[candidate_sizes.index(best_size) :]:
            if not is_within_limits(candidate := resample_plan(plan, cell_size)):
                break
            reachability = compute_reachability(plan, candidate, radius, moves_freely)
            if reachability.unreachable_fraction <= MAX_UNREACHABLE_FRACTION:
                return cell_size
    return best_size


def select_query_cell_size(
    plan: FloorPlan, cell_sizes: Sequence[float], radius: float, start: Cell, goal: Cell
) -> float:
    """Returns the first of `cell_sizes` that joins two cells of `plan` without a detour."""
    endpoints = np.array([start[0], goal[0]]), np.array([start[1], goal[1]])

    def compute_path_length(grid: FloorPlan) -> float:
        rows, columns = convert_indices(endpoints, plan, grid)
        is_open = inflate_obstacles(grid, radius, moves_freely=False).cells <= EXIT
        step_count = compute_step_counts(is_open, (rows[:1], columns[:1]))[rows[1], columns[1]]
        return float(step_count * grid.cell_size)

    max_length = DETOUR_RATIO * compute_path_length(plan) + DETOUR_SLACK
    valid_sizes = (
        size
        for size in cell_sizes
        if 0 < compute_path_length(resample_plan(plan, size)) <= max_length
    )
    return next(valid_sizes, plan.cell_size)


def compute_step_counts(is_open: np.ndarray, sources: CellIndices) -> np.ndarray:
    """Returns each cell's 4-connected step count from `sources`, or -1 if it is not reached.

    This is a breadth-first search in NumPy, because validating a spec must not import Numba.
    """
    width = is_open.shape[1] + 2
    is_unvisited = np.pad(is_open, 1).ravel()
    step_counts = np.full(is_unvisited.shape, -1, np.int32)
    frontier = (sources[0] + 1) * width + sources[1] + 1
    frontier, step_count = frontier[is_unvisited[frontier]], 0
    is_unvisited[frontier] = False
    while len(frontier):
        step_counts[frontier] = step_count
        visited = []
        for offset in (-width, -1, 1, width):
            neighbors = frontier + offset
            visited.append(neighbors[is_unvisited[neighbors]])
            is_unvisited[visited[-1]] = False
        frontier, step_count = np.concatenate(visited), step_count + 1
    return step_counts.reshape(-1, width)[1:-1, 1:-1]


class _ReferenceGrid:
    """Distance fields at the file's resolution: from the exits, and from two central cells."""

    def __init__(
        self, plan: FloorPlan, radius: float, markers: Sequence[CellIndices], uses_exits: bool
    ) -> None:
        from scipy import ndimage

        self._plan, self._radius = plan, radius
        cells = inflate_obstacles(plan, radius, moves_freely=False).cells
        is_open = cells <= EXIT
        labels, _ = ndimage.label(is_open)
        sizes = np.bincount(labels[is_open], minlength=1)
        is_used = sizes >= max(MIN_COMPONENT_FRACTION * sizes.max(), 1)
        self._exit_markers: list[CellIndices] = []
        # Each field has its source cells (None for the exits) and its step counts.
        self._fields: list[tuple[CellIndices | None, np.ndarray]] = []
        if uses_exits:
            exits = np.nonzero(cells == EXIT)
            self._fields.append((None, compute_step_counts(is_open, exits)))
            is_used &= np.isin(np.arange(len(sizes)), labels[exits])
            self._exit_markers = list(
                ndimage.value_indices(ndimage.label(cells == EXIT)[0], ignore_value=0).values()
            )
        self._markers = markers
        if not is_used.any():
            return
        clearance = ndimage.distance_transform_cdt(np.pad(is_open, 1))[1:-1, 1:-1]
        for _ in range(2):
            flat_indices = [
                np.where(labels == label, clearance, -1).argmax()
                for label in np.flatnonzero(is_used)
            ]
            rows, columns = np.unravel_index(flat_indices, labels.shape)
            step_counts = compute_step_counts(is_open, (rows, columns))
            self._fields.append(((rows, columns), step_counts))
            # The second source is far from the first, which may be equidistant from both sides
            # of a door.
            clearance = np.where(step_counts >= 0.6 * step_counts.max(), clearance, clearance / 1e4)

    def compute_loss(self, candidate: FloorPlan, moves_freely: bool) -> GridLoss:
        """Compares `candidate`, a resampling of the plan, with the reference distance fields."""
        plan = self._plan
        cells = inflate_obstacles(candidate, self._radius, moves_freely).cells
        is_open = cells <= EXIT
        center_indices = get_center_indices(candidate, plan)
        marker_count: int | np.integer = sum(
            not (cells[convert_indices(marker, plan, candidate)] == EXIT).any()
            for marker in self._exit_markers
        )
        disconnected_fraction = detour_fraction = 0.0
        for index, (sources, expected_steps) in enumerate(self._fields):
            is_expected = expected_steps >= 0
            steps = compute_step_counts(
                is_open,
                np.nonzero(cells == EXIT)
                if sources is None
                else convert_indices(sources, plan, candidate),
            )
            is_reached = steps >= 0
            if index == 0:
                marker_count += sum(
                    is_expected[marker].any()
                    and not is_reached[convert_indices(marker, plan, candidate)].any()
                    for marker in self._markers
                )
            limit = DETOUR_RATIO * plan.cell_size * expected_steps[center_indices] + DETOUR_SLACK
            is_direct = is_reached & (candidate.cell_size * steps <= limit)
            if fraction := self._compute_lost_fraction(is_expected, is_direct, candidate):
                detour_fraction = max(detour_fraction, fraction)
                fraction = self._compute_lost_fraction(is_expected, is_reached, candidate)
                disconnected_fraction = max(disconnected_fraction, fraction)
            # Many pockets, each too small to be significant, must not add up to a refusal.
            is_pocket = is_open & ~is_reached & is_expected[center_indices]
            if (fraction := is_pocket.sum() / max(is_open.sum(), 1)) > MIN_REGION_FRACTION:
                disconnected_fraction = max(disconnected_fraction, fraction)
        return GridLoss(int(marker_count), float(disconnected_fraction), detour_fraction)

    def _compute_lost_fraction(
        self, is_expected: np.ndarray, is_kept: np.ndarray, candidate: FloorPlan
    ) -> float:
        """Returns the fraction of `is_expected` in significant regions outside `is_kept`."""
        from scipy import ndimage

        plan = self._plan
        # Any coarser grid loses a margin of one cell along the walls.
        is_covered = ndimage.maximum_filter(is_kept, 3)[get_center_indices(plan, candidate)]
        is_lost = is_expected & ~is_covered
        if not is_lost.any():
            return 0.0
        sliver_width, room_width = (
            max(math.ceil((width - 2 * self._radius) / plan.cell_size), 1)
            for width in (SLIVER_WIDTH, max(MIN_ROOM_SIDE, SLIVER_WIDTH + 2 * self._radius))
        )
        is_lost = remove_slivers(is_lost, sliver_width, is_expected)
        labels, label_count = ndimage.label(is_lost)
        sizes = np.bincount(labels[is_lost], minlength=label_count + 1)
        expected_count = np.count_nonzero(is_expected)
        min_size = min(MIN_REGION_AREA / plan.cell_size**2, MIN_REGION_FRACTION * expected_count)
        is_significant = sizes >= min_size
        is_significant[labels[erode_mask(is_lost, room_width)]] = True
        return float(sizes[is_significant].sum() / expected_count)
