"""Batched ray casting on a grid, for range sensors, the camera and collision checks."""

from typing import Any

import numba
import numpy as np

from wayout.envs.maps.floor_plan import EXIT, FREE, WALL

KIND_BITS = 3
KIND_MASK = 2**KIND_BITS - 1
MAX_SQUARE_SIDE = 255 >> KIND_BITS

# Distances are in cells. `cast_rays` describes the `hit_*` and `detected_*` outputs.
RAY = np.dtype(
    [(name, "f8") for name in ("hit_distance", "detected_distance", "max_distance")]
    + [(name, "i8") for name in ("hit_kind", "detected_kind")]
    # The remaining fields are the traversal state, in the ray's mirror of the grid.
    + [(name, "f8") for name in ("x", "y", "direction_x", "direction_y")]
    + [(name, "f8") for name in ("distance_per_column", "distance_per_row")]
    + [(name, "i8") for name in ("mirror_offset", "column", "row", "square_side")],
    align=True,
)


def build_ray_grid(cells: np.ndarray) -> np.ndarray:
    """Returns the uint8 grid [4, height + 2, width + 2] that `cast_rays` traverses.

    It holds the four mirrors of `cells`, padded with walls, so that every ray points right and down
    in one of them. Each entry packs the cell's kind with the side of the largest empty square whose
    upper left corner is that cell. A ray crosses such a square in one step.
    """
    padded = np.pad(cells, 1, constant_values=WALL)
    grid = np.stack(
        [
            padded[::row_stride, ::column_stride]
            for row_stride in (1, -1)
            for column_stride in (1, -1)
        ]
    )
    _pack_empty_squares(grid)
    return grid


@numba.njit(cache=True)
def _pack_empty_squares(grid: np.ndarray) -> None:
    for mirror in grid:
        for row in range(mirror.shape[0] - 2, 0, -1):
            for column in range(mirror.shape[1] - 2, 0, -1):
                if mirror[row, column] < EXIT:
                    min_below = min(mirror[row + 1, column], mirror[row + 1, column + 1])
                    square_side = 1 + (min(min_below, mirror[row, column + 1]) >> KIND_BITS)
                    mirror[row, column] |= min(square_side, MAX_SQUARE_SIDE) << KIND_BITS


@numba.njit(cache=True, inline="always")
def get_cell_kind(grid: np.ndarray, x: float, y: float) -> int:
    """Returns the kind of the cell at (`x`, `y`) in the padded `grid`."""
    return grid[0, int(y), int(x)] & KIND_MASK


@numba.njit(cache=True, inline="always", error_model="numpy")
def init_ray(
    ray: Any,
    grid: np.ndarray,
    x: float,
    y: float,
    direction_right: float,
    direction_up: float,
    max_distance: float,
) -> None:
    """Initializes the RAY record `ray` at (`x`, `y`) in the padded `grid`.

    (`direction_right`, `direction_up`) is a unit vector, and `max_distance` is in cells.
    """
    height, width = grid.shape[1:]
    # Branchless, because the direction's signs are unpredictable.
    is_leftward, is_upward = np.int64(direction_right < 0), np.int64(direction_up > 0)
    ray.mirror_offset = (2 * is_upward + is_leftward) * height * width
    ray.column = int(x) + is_leftward * (width - 1 - 2 * int(x))
    ray.row = int(y) + is_upward * (height - 1 - 2 * int(y))
    ray.x = abs(is_leftward * width - x)
    ray.y = abs(is_upward * height - y)
    ray.direction_x, ray.direction_y = (
        max(abs(direction_right), 1e-12),
        max(abs(direction_up), 1e-12),
    )
    ray.distance_per_column, ray.distance_per_row = 1 / ray.direction_x, 1 / ray.direction_y
    ray.max_distance = ray.detected_distance = max_distance
    ray.detected_kind = FREE


@numba.njit(cache=True)
def cast_rays(grid: np.ndarray, rays: np.ndarray, stop_mask: int, detect_mask: int) -> None:
    """Traces `rays`, set by `init_ray`, in place. No ray passes between diagonal cells.

    `hit_distance` and `hit_kind` describe the first cell whose kind is in `stop_mask`, which must
    include WALL. `detected_distance` and `detected_kind` describe the first cell up to there whose
    kind is in `detect_mask`. If there is no such cell in range, they are `max_distance` and FREE.
    """
    flat_grid, width = grid.reshape(-1), grid.shape[2]
    for ray in rays:
        entry = np.int64(flat_grid[np.uint64(ray.mirror_offset + ray.row * width + ray.column)])
        ray.square_side = max(entry >> KIND_BITS, 1)
    # Rays are interleaved for instruction-level parallelism: one ray's steps are sequential.
    active_indices, active_count = np.arange(len(rays)), len(rays)
    while active_count:
        next_active_count = 0
        for active_index in range(active_count):
            ray_index = active_indices[np.uint64(active_index)]
            ray = rays[np.uint64(ray_index)]
            right_edge, bottom_edge = ray.column + ray.square_side, ray.row + ray.square_side
            right_distance = (right_edge - ray.x) * ray.distance_per_column
            bottom_distance = (bottom_edge - ray.y) * ray.distance_per_row
            distance = min(right_distance, bottom_distance)
            # The ray leaves by exactly one edge, so that rounding cannot skip a cell.
            exits_right = np.int64(right_distance < bottom_distance)
            column = int(ray.x + distance * ray.direction_x + 0.5 * exits_right)
            row = int(ray.y + distance * ray.direction_y + 0.5 * (1 - exits_right))
            ray.column = min(max(column, ray.column), right_edge - 1 + exits_right)
            ray.row = min(max(row, ray.row), bottom_edge - exits_right)

            entry = np.int64(flat_grid[np.uint64(ray.mirror_offset + ray.row * width + ray.column)])
            is_in_range = np.int64(distance < ray.max_distance)
            kind = (entry & KIND_MASK) * is_in_range
            ray.square_side = max(entry >> KIND_BITS, 1)
            ray.hit_distance, ray.hit_kind = min(distance, ray.max_distance), kind
            if (detect_mask >> kind) & 1 and ray.detected_kind == FREE:
                ray.detected_distance, ray.detected_kind = distance, kind
            active_indices[np.uint64(next_active_count)] = ray_index
            next_active_count += is_in_range & ~(stop_mask >> kind)
        active_count = next_active_count
