"""Transforms that fit a plan to a task: marking regions, resampling and obstacle inflation.

Only `clear_openings` and `remove_thin_walls` remove walls.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import (
    DANGER,
    EXIT,
    FREE,
    HIDDEN_WALL,
    START,
    UNKNOWN,
    WALL,
    FloorPlan,
    check_cell_count,
)
from wayout.envs.maps.regions import Area, Region

POINT_RADIUS = 0.5  # metres: the radius of an exit or danger given as a point on a ROS map
KIND_NAMES = {START: "start", EXIT: "exit", DANGER: "danger"}
EPSILON = 1e-9


def mark_regions(plan: FloorPlan, regions: Iterable[Region], kind: int) -> FloorPlan:
    """Returns `plan` with `regions` set to `kind`, except where a cell's kind has priority."""
    cells = plan.cells.copy()
    for region in regions:
        region_cells = get_region_cells(plan, region, kind)
        cells[region_cells] = np.maximum(cells[region_cells], kind)
    return replace(plan, cells=cells)


def get_region_cells(plan: FloorPlan, region: Region, kind: int) -> tuple[Any, ...]:
    """Returns an index into `plan.cells` for `region`, which is to be marked as `kind`."""
    role = KIND_NAMES[kind]
    if isinstance(region, Area):
        return _rasterize_area(plan, region, role)
    row, column = plan.get_open_cell(region, role)
    _check_integer_point(plan, region, role)
    is_one_cell = plan.origin is None or kind == START
    return (row, column) if is_one_cell else _find_free_cells_near(plan, region, row, column)


def _check_integer_point(plan: FloorPlan, point: tuple[float, float], role: str) -> None:
    if plan.origin is None and (point[0] % 1 or point[1] % 1):
        raise InputError(
            f"{role} {point[0]:g},{point[1]:g}: on this plan X,Y is a whole column and row"
        )


def clear_openings(plan: FloorPlan, regions: Sequence[Region]) -> FloorPlan:
    """Frees the walls and unknown space in each region. Danger and markers are kept."""
    if not regions:
        return plan
    empty_plan, cells = replace(plan, cells=np.zeros_like(plan.cells)), plan.cells.copy()
    for region in regions:
        if isinstance(region, Area):
            rows, columns = _rasterize_area(empty_plan, region, "opening")
        else:
            row, column = empty_plan.get_open_cell(region, "opening")
            _check_integer_point(plan, region, "opening")
            rows, columns = np.array([row]), np.array([column])
            if plan.origin is not None:
                rows, columns = _find_free_cells_near(empty_plan, region, row, column)
        is_blocked = plan.cells[rows, columns] >= HIDDEN_WALL
        if not is_blocked.any():
            x, y = region.get_corners()[0] if isinstance(region, Area) else region
            raise InputError(f"the opening at {x:g},{y:g} covers no wall or unknown space")
        cells[rows[is_blocked], columns[is_blocked]] = FREE
    return replace(plan, cells=cells)


def remove_thin_walls(plan: FloorPlan, min_thickness: float) -> FloorPlan:
    """Frees wall cells that are in no blocked square of side `min_thickness`, in X,Y units."""
    from scipy import ndimage

    width = math.ceil(min_thickness / (plan.cell_size if plan.origin else 1) - EPSILON)
    if width <= 1:
        return plan
    is_wall = plan.cells == WALL
    width = min(width, max(plan.cells.shape))
    is_blocked = np.pad(plan.cells >= UNKNOWN, width)
    is_thick = ndimage.grey_opening(is_blocked, size=width)[width:-width, width:-width]
    if is_wall.any() and not (is_wall & is_thick).any():
        raise InputError(f"min_wall_thickness: {min_thickness:g} would remove every wall; lower it")
    return replace(plan, cells=np.where(is_wall & ~is_thick, np.uint8(FREE), plan.cells))


def _rasterize_area(plan: FloorPlan, area: Area, role: str) -> tuple[np.ndarray, ...]:
    """Returns the rows and columns of the unblocked cells in `area`, including its outline."""
    from PIL import Image, ImageDraw

    corners, size = np.floor(plan.to_grid(area.get_corners())), (plan.width, plan.height)
    # Only its own part of the plan is drawn, since a spec may have hundreds.
    min_corner, max_corner = np.clip([corners.min(0), corners.max(0) + 1], 0, size).astype(int)
    mask = Image.new("1", tuple(max_corner - min_corner))
    ImageDraw.Draw(mask).polygon(np.clip(corners - min_corner, -1e6, 1e6).ravel().tolist(), 1)
    is_open = plan.cells[min_corner[1] : max_corner[1], min_corner[0] : max_corner[0]] <= DANGER
    if not is_open.any() or not (is_inside := is_open & np.asarray(mask)).any():
        raise InputError(
            f"the {role} area with a corner at {area.get_corners()[0]} covers no free cell"
        )
    rows, columns = np.nonzero(is_inside)
    return rows + min_corner[1], columns + min_corner[0]


def _find_free_cells_near(
    plan: FloorPlan, point: tuple[float, float], row: int, column: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the free cells within POINT_RADIUS of `point` that are connected to it."""
    from scipy import ndimage

    radius_cells = POINT_RADIUS / plan.cell_size
    margin = math.ceil(radius_cells) + 1
    top, left = max(row - margin, 0), max(column - margin, 0)
    window = plan.cells[top : row + margin, left : column + margin]
    x, y = plan.to_grid(point) - (left + 0.5, top + 0.5)
    rows, columns = np.ogrid[: window.shape[0], : window.shape[1]]
    is_near = (np.hypot(columns - x, rows - y) <= radius_cells) & (window <= EXIT)
    is_near[row - top, column - left] = True
    labels, _ = ndimage.label(is_near)
    rows, columns = np.nonzero(labels == labels[row - top, column - left])
    return rows + top, columns + left


def resample_metric_plan(plan: FloorPlan, cell_size: float) -> FloorPlan:
    """Resamples `plan` to `cell_size` metres. A new cell is blocked if any part of it was."""
    ratio = cell_size / plan.cell_size
    height, width = (math.ceil(count / ratio - EPSILON) for count in plan.cells.shape)
    check_cell_count(height, width, f"cell_size {cell_size:g}")
    # The origin is the lower left corner, so rows are counted from the bottom.
    source_cells = plan.cells[::-1]
    cells = _merge_rows(_merge_rows(source_cells, ratio, height).T, ratio, width).T
    center_rows, center_columns = (
        np.minimum((np.arange(count) + 0.5) * ratio, limit - 1).astype(int)
        for count, limit in zip(cells.shape, source_cells.shape, strict=True)
    )
    # Exits must not grow, or a coarser grid would be an easier task.
    cells[(cells == EXIT) & (source_cells[np.ix_(center_rows, center_columns)] != EXIT)] = FREE
    return replace(plan, cells=np.ascontiguousarray(cells[::-1]), cell_size=cell_size)


def resample_plan(plan: FloorPlan, cell_size: float) -> FloorPlan:
    """Resamples any plan to `cell_size`, which must divide the plan's own if it has no origin."""
    if plan.origin is not None:
        return resample_metric_plan(plan, cell_size)
    if (factor := round(plan.cell_size / cell_size)) == 1:
        return plan
    cells = plan.cells.repeat(factor, 0).repeat(factor, 1)
    return replace(plan, cells=cells, cell_size=cell_size, subdivision=factor)


def get_center_indices(plan: FloorPlan, other: FloorPlan) -> tuple[np.ndarray, np.ndarray]:
    """Returns an open mesh that indexes `other`, a resampling of `plan`, at `plan`'s centres."""
    ratio = plan.cell_size / other.cell_size
    rows, columns = (
        np.minimum((np.arange(count) + 0.5) * ratio, limit - 1).astype(int)
        for count, limit in zip(plan.cells.shape, other.cells.shape, strict=True)
    )
    # The grids share their lower left corner.
    return (other.height - 1 - rows[::-1])[:, None], columns[None]


def check_markers_preserved(plan: FloorPlan, resampled: FloorPlan) -> None:
    """Raises an InputError if `resampled` lost an exit of `plan`, or all of its starts."""
    from scipy import ndimage

    for kind in (EXIT, START):
        labels, label_count = ndimage.label(plan.cells == kind)
        cells = np.argwhere(labels)
        points = plan.get_cell_centers(cells)
        columns, rows = resampled.to_grid(points).astype(int).T
        cell_labels = labels[tuple(cells.T)]
        kept_labels = np.unique(cell_labels[resampled.cells[rows, columns] == kind])
        # Every exit must remain, but start components along walls may be lost if one remains.
        if len(kept_labels) < (label_count if kind == EXIT else min(label_count, 1)):
            x, y = points[~np.isin(cell_labels, kept_labels)][0]
            raise InputError(
                f"the {KIND_NAMES[kind]} near {x:.2f},{y:.2f} is blocked in cells of "
                f"{resampled.cell_size:g} m; move it from the wall, or lower task.cell_size"
            )


def _merge_rows(cells: np.ndarray, ratio: float, row_count: int) -> np.ndarray:
    """Max-pools `cells` into `row_count` rows, each of which spans `ratio` input rows."""
    edges = np.arange(row_count + 1) * ratio
    first_rows = np.floor(edges[:-1] + EPSILON).astype(int)
    last_rows = np.ceil(edges[1:] - EPSILON).astype(int) - 1
    padded = np.pad(cells, ((0, 1), (0, 0)), constant_values=UNKNOWN)
    merged = np.maximum.reduceat(padded, first_rows, axis=0)
    merged[-1] = padded[first_rows[-1] : last_rows[-1] + 1].max(axis=0)
    return np.maximum(merged, padded[np.minimum(last_rows, len(cells))])


def inflate_obstacles(plan: FloorPlan, radius: float, moves_freely: bool = True) -> FloorPlan:
    """Returns the configuration space of a round robot: walls and danger grow by `radius` metres.

    With `moves_freely`, a cell stays open if the robot fits at every point of it. Otherwise it
    stays open if the robot fits at its centre.
    """
    if radius == 0:
        return plan
    if radius > plan.cell_size * min(plan.cells.shape) / 2:
        raise InputError(f"a robot of radius {radius:g} is wider than the plan")
    padded = np.pad(plan.cells, 1, mode="edge")
    for edge in (padded[0], padded[-1], padded[:, 0], padded[:, -1]):
        edge[edge != EXIT] = WALL
    cells = padded.copy()
    for kind, is_obstacle in ((DANGER, padded == DANGER), (HIDDEN_WALL, padded >= HIDDEN_WALL)):
        is_near = _dilate_mask(is_obstacle, radius / plan.cell_size, 1.0 if moves_freely else 0.5)
        cells[is_near & (cells < kind)] = kind
    return replace(plan, cells=np.ascontiguousarray(cells[1:-1, 1:-1]))


def _dilate_mask(mask: np.ndarray, radius_cells: float, gap_offset: float) -> np.ndarray:
    """Dilates `mask` by `radius_cells`. Cells n apart have a gap of n - `gap_offset`."""
    from scipy import ndimage

    is_near = mask.copy()
    if not is_near.any():
        return is_near
    for row_offset in range(min(math.ceil(radius_cells + gap_offset - EPSILON), len(mask))):
        half_width = math.sqrt(radius_cells**2 - max(row_offset - gap_offset, 0) ** 2)
        column_offset = min(math.ceil(half_width + gap_offset - EPSILON) - 1, mask.shape[1])
        dilated_rows = ndimage.maximum_filter1d(mask, 2 * column_offset + 1, axis=1)
        row_count = len(mask) - row_offset
        is_near[row_offset:] |= dilated_rows[:row_count]
        is_near[:row_count] |= dilated_rows[row_offset:]
    return is_near
