"""Moves and camera directions along a plan's axes. A robot faces the direction of its last move."""

import numpy as np

from wayout.envs.maps.floor_plan import DANGER, HIDDEN_WALL

# Row and column offsets of forward (the initial facing), back, left and right.
MOVES = np.array([(0, 1), (0, -1), (-1, 0), (1, 0)])
# For each facing: the directions to its left, ahead and to its right.
VIEW_DIRECTIONS = np.array([(2, 0, 3), (3, 1, 2), (1, 2, 0), (0, 3, 1)])
AHEAD = 1
# A mission adds this action, followed by one report action for each cell, in row-major order.
REPORT_EMPTY = len(MOVES)


def appears_free(cells: np.ndarray) -> np.ndarray:
    return (cells < DANGER) | (cells == HIDDEN_WALL)


def count_visible_cells(cells: np.ndarray, max_distance: int) -> np.ndarray:
    """Returns [row, column, direction]: the clear cells in a line, up to `max_distance`."""
    is_clear = np.pad(appears_free(cells), max_distance)
    counts = np.zeros((*is_clear.shape, len(MOVES)), np.int64)
    for direction, move in enumerate(MOVES):
        shifted_masks = [
            np.roll(is_clear, -step * move, (0, 1)) for step in range(1, max_distance + 1)
        ]
        counts[..., direction] = np.logical_and.accumulate(shifted_masks).sum(0)
    return counts[max_distance:-max_distance, max_distance:-max_distance]
