"""Shortest paths on a grid, for evaluation metrics, reward shaping and planners."""

import heapq
import math

import numba
import numpy as np

from wayout.envs.maps.floor_plan import EXIT, Cell, FloorPlan

NO_CELL = -1
DIAGONAL_COST = math.sqrt(2.0)
# The largest ratio of an 8-connected path's length to that of the straight line.
MAX_OCTILE_RATIO = 1 / math.cos(math.pi / 8)
LANDMARK_COUNT, MAX_LANDMARK_CELLS = 12, 2_000_000


def compute_exit_distances(plan: FloorPlan, diagonal: bool) -> np.ndarray:
    """Returns each cell's geodesic distance to the nearest exit, in cells, or inf if there is no
    path. Paths avoid walls and danger."""
    return GridPlanner(plan.cells <= EXIT, diagonal).compute_distances(
        np.argwhere(plan.cells == EXIT)
    )


class GridPlanner:
    """Dijkstra and A* on the boolean grid `passable`, 8-connected if `diagonal`, else 4-connected.

    Cells are (row, column), and distances are in cells. A diagonal move never cuts a corner.
    """

    def __init__(self, passable: np.ndarray, diagonal: bool) -> None:
        self._padded, self._diagonal = np.pad(passable, 1), diagonal
        self._width = self._padded.shape[1]
        self.passable = self._padded[1:-1, 1:-1]
        """A view that callers may modify in place to update the map."""
        self._landmark_distances = np.zeros((self._padded.size, 0))

    def compute_path_lengths(
        self, queries: list[tuple[Cell, Cell]], use_heuristic: bool = True
    ) -> list[float]:
        """Returns the shortest path length of each (start, goal) query, or inf if there is none."""
        if (
            use_heuristic
            and len(queries) > 4 * LANDMARK_COUNT
            and self._padded.size <= MAX_LANDMARK_CELLS
        ):
            self._compute_landmarks(queries[0][0])
        return [
            float(self.compute_distances(goal, start, use_heuristic)[start])
            if self.passable[goal]
            else math.inf
            for start, goal in queries
        ]

    def _compute_landmarks(self, seed_cell: Cell) -> None:
        """Precomputes distances to well-separated cells, for A*'s landmark (ALT) heuristic."""
        distance_fields, min_distances = [], self.compute_distances(seed_cell)
        for _ in range(LANDMARK_COUNT):
            farthest = np.where(np.isfinite(min_distances), min_distances, -1).argmax()
            distance_fields.append(
                self.compute_distances(np.unravel_index(farthest, min_distances.shape))
            )
            min_distances = np.min(distance_fields, axis=0)
        padded = np.pad(
            np.nan_to_num(np.stack(distance_fields, -1), posinf=0), ((1, 1), (1, 1), (0, 0))
        )
        self._landmark_distances = padded.reshape(-1, LANDMARK_COUNT)

    def compute_distances(
        self,
        goals: np.typing.ArrayLike,
        start: Cell | None = None,
        use_heuristic: bool = True,
    ) -> np.ndarray:
        """Returns the distances [height, width] to the nearest of `goals`, or inf where unreached.

        With `start`, the search stops there, and only that cell's distance is certain to be
        minimal. The search is then A* if `use_heuristic`, and otherwise Dijkstra's algorithm.
        """
        sources = (np.reshape(goals, (-1, 2)) + 1) @ (self._width, 1)
        target = NO_CELL if start is None else (start[0] + 1) * self._width + start[1] + 1
        options = (self._width, self._diagonal, use_heuristic and start is not None)
        distances = _run_search(
            self._padded.ravel(), sources, target, self._landmark_distances, *options
        )
        return distances.reshape(self._padded.shape)[1:-1, 1:-1]

    def trace_path(self, distances: np.ndarray, start: Cell) -> np.ndarray:
        """Returns the cells [length, 2] from `start` to a goal, following `distances` downhill.

        The array is empty if `start` has no finite distance.
        """
        if not np.isfinite(distances[start]):
            return np.empty((0, 2), np.int64)
        return _trace_path(distances, self._padded, *start, self._diagonal)


@numba.njit(cache=True)
def _run_search(
    passable: np.ndarray,
    sources: np.ndarray,
    target: int,
    landmark_distances: np.ndarray,
    width: int,
    diagonal: bool,
    use_heuristic: bool,
) -> np.ndarray:
    distances, is_settled = np.full(len(passable), np.inf), np.zeros(len(passable), np.bool_)
    frontier = [(0.0, source) for source in sources]
    for source in sources:
        distances[source] = 0.0
    diagonal_saving = 2 - DIAGONAL_COST if diagonal else 0.0
    while frontier:
        cell = heapq.heappop(frontier)[1]
        if cell == target:
            break
        if is_settled[cell]:
            continue
        is_settled[cell] = True
        target_dy, target_dx = cell // width - target // width, cell % width - target % width
        for dy in (-1, 0, 1):
            for dx in (-1, 0, 1):
                neighbor = cell + dy * width + dx
                is_diagonal = dy != 0 and dx != 0
                if is_settled[neighbor] or not passable[neighbor] or (is_diagonal and not diagonal):
                    continue
                if not (passable[cell + dy * width] and passable[cell + dx]):
                    continue
                tentative_distance = distances[cell] + (DIAGONAL_COST if is_diagonal else 1.0)
                if tentative_distance < distances[neighbor]:
                    distances[neighbor] = tentative_distance
                    row_distance, column_distance = abs(target_dy + dy), abs(target_dx + dx)
                    heuristic = use_heuristic * (
                        row_distance
                        + column_distance
                        - diagonal_saving * min(row_distance, column_distance)
                    )
                    for landmark in range(landmark_distances.shape[1] * use_heuristic):
                        heuristic = max(
                            heuristic,
                            abs(
                                landmark_distances[neighbor, landmark]
                                - landmark_distances[target, landmark]
                            ),
                        )
                    heapq.heappush(frontier, (tentative_distance + heuristic, neighbor))
    return distances


@numba.njit(cache=True)
def _trace_path(
    distances: np.ndarray, padded: np.ndarray, row: int, column: int, diagonal: bool
) -> np.ndarray:
    cells = np.empty((int(distances[row, column]) + 2, 2), np.int64)
    for cell_count in range(1, len(cells) + 1):
        cells[cell_count - 1, 0], cells[cell_count - 1, 1] = row, column
        if distances[row, column] == 0:
            break
        best_distance, best_dy, best_dx = np.inf, 0, 0
        for dy in (-1, 0, 1):
            for dx in (-1, 0, 1):
                step_cost = math.hypot(dy, dx)
                is_open = padded[row + 1 + dy, column + 1 + dx]
                is_open &= padded[row + 1 + dy, column + 1] & padded[row + 1, column + 1 + dx]
                if is_open and step_cost > 0 and (diagonal or step_cost == 1):
                    path_distance = step_cost + distances[row + dy, column + dx]
                    if path_distance < best_distance:
                        best_distance, best_dy, best_dx = path_distance, dy, dx
        row, column = row + best_dy, column + best_dx
    return cells[:cell_count]


@numba.njit(cache=True, inline="always")
def interpolate_distance(distances: np.ndarray, x: float, y: float) -> float:
    """Interpolates `distances` bilinearly at (`x`, `y`), so that sub-cell moves change it."""
    cell_distance = distances[int(y), int(x)]
    top, left = math.floor(y - 0.5), math.floor(x - 0.5)
    total = 0.0
    for row in (top, top + 1):
        for column in (left, left + 1):
            distance = distances[row, column]
            if not abs(distance - cell_distance) <= 2.0:  # a wall, or a cell behind one
                distance = cell_distance
            total += distance * (1 - abs(y - 0.5 - row)) * (1 - abs(x - 0.5 - column))
    return total
