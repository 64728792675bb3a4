"""An occupancy map built from the robot's local views, with D* Lite distances to the goal."""

import math
from collections.abc import Sequence

import numba
import numpy as np

from wayout.algos.estimation.memory import Memory
from wayout.algos.planning import dstar_lite
from wayout.envs.maps.floor_plan import MAX_CELLS
from wayout.envs.maze.env import COLUMN_STEPS, ROW_STEPS

UNSEEN, OPEN, WALL, BLOCKED = range(4)
MOVES = np.array([ROW_STEPS, COLUMN_STEPS]).T
MARGIN = 16
# Indices into an episode's counters: cell updates, the walls among them, and a loop flag.
CHANGE_COUNT, WALL_COUNT, IS_LOOPING = range(3)


class OccupancyMap:
    """One episode's map. It grows as the robot moves, since the plan's size is unknown.

    Positions, and the bounds `low` and `high`, are (row, column) relative to the goal.
    """

    def __init__(self, low: np.ndarray, high: np.ndarray, search_count: int) -> None:
        self.low, self.high = low, high
        self.kinds = np.full(high - low + 1, UNSEEN, np.uint8)
        self.kinds[[0, -1]] = self.kinds[:, [0, -1]] = BLOCKED
        # For each cell, the map's change count at the robot's last visit.
        self._visit_stamps = np.full(self.kinds.size, -1, np.int32)
        self.arrays = (
            self.kinds,
            self._visit_stamps,
            *dstar_lite.allocate_searches(search_count, self.kinds.size),
        )

    def make_enlarged_copy(self) -> OccupancyMap:
        padding = np.maximum(MARGIN, (self.high - self.low) // 4)
        larger = OccupancyMap(self.low - padding, self.high + padding, len(self.arrays[-1]))
        top, left = padding + 1
        larger.kinds[top:-top, left:-left] = self.kinds[1:-1, 1:-1]
        return larger


class OccupancyMapper(Memory):
    """Maps each episode, and runs one search per caution: the cost of an unseen cell, in steps.

    `arrays["path_lengths"]` [env, caution, action] is the cost from the cell that the action leads
    to, to the goal; it is inf if that cell is a wall.
    """

    def __init__(
        self, view_size: int, cautions: Sequence[float], **shapes: tuple[int, ...]
    ) -> None:
        shapes |= {"path_lengths": (len(cautions), len(MOVES)), "counters": (3,)}
        super().__init__(position=(2,), low=(2,), high=(2,), **shapes)
        self._min_margin = view_size // 2 + 2  # the view, a ring of unseen cells, a border
        self._maps: dict[int, OccupancyMap] = {}
        costs = [
            [
                dstar_lite.STEP_COST * caution,
                dstar_lite.STEP_COST,
                dstar_lite.INFINITE_COST,
                dstar_lite.INFINITE_COST,
            ]
            for caution in cautions
        ]
        self._costs = np.array(costs).round().astype(np.int64)

    def is_looping(self, env_indices: np.ndarray) -> np.ndarray:
        """Returns whether the robot has revisited a cell since its map last changed."""
        return self.arrays["counters"][env_indices, IS_LOOPING] > 0

    def _update_state(
        self, observations: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        arrays, positions = self.arrays, -observations[:, :-3:-1].round().astype(np.int64)
        moved_distances = np.where(
            is_first, 0, np.abs(positions - arrays["position"][env_indices]).sum(1)
        ).astype(int)
        # An action that did not move the robot marks a hidden wall; -1 means none.
        blocked_actions = np.where(
            is_first | (moved_distances > 0), -1, arrays["actions"][env_indices]
        ).astype(int)
        arrays["position"][env_indices] = positions
        margins = np.minimum(
            positions - arrays["low"][env_indices], arrays["high"][env_indices] - positions
        ).min(1)
        for batch_index in np.flatnonzero(is_first | (margins < self._min_margin)).tolist():
            self._allocate_map(
                int(env_indices[batch_index]), positions[batch_index], is_first[batch_index]
            )
        step_records = np.column_stack(
            [env_indices, positions, arrays["low"][env_indices], moved_distances, blocked_actions]
        ).astype(int)
        views = np.ascontiguousarray(observations[:, :-2], np.float32)
        kernel_arguments = (
            step_records,
            views,
            self._costs,
            arrays["path_lengths"],
            arrays["counters"],
        )
        for batch_index, env_index in enumerate(env_indices.tolist()):
            if not _integrate_view(self._maps[env_index].arrays, batch_index, *kernel_arguments):
                # No path is left, after a sensor fault or a closed door, so the map is cleared.
                self._allocate_map(env_index, positions[batch_index], True)
                step_records[batch_index, 3:] = *arrays["low"][env_index], 0, -1
                _integrate_view(self._maps[env_index].arrays, batch_index, *kernel_arguments)

    def _allocate_map(self, env_index: int, position: np.ndarray, is_first: bool) -> None:
        low = np.minimum(position, 0) - self._min_margin
        high = np.maximum(position, 0) + self._min_margin
        if is_first:
            if math.prod((high - low).tolist()) > 2 * MAX_CELLS:
                raise ValueError(
                    f"the goal is farther away than a plan of {MAX_CELLS:,} cells allows"
                )
            occupancy_map = OccupancyMap(low - MARGIN, high + MARGIN, len(self._costs))
            self.arrays["counters"][env_index] = 0
        else:
            occupancy_map = self._maps[env_index]
            while (low < occupancy_map.low).any() or (high > occupancy_map.high).any():
                occupancy_map = occupancy_map.make_enlarged_copy()
        self._maps[env_index] = occupancy_map
        self.arrays["low"][env_index] = occupancy_map.low
        self.arrays["high"][env_index] = occupancy_map.high


@numba.njit(cache=True)
def _integrate_view(
    map_arrays: tuple[np.ndarray, ...],
    batch_index: int,
    step_records: np.ndarray,
    views: np.ndarray,
    costs: np.ndarray,
    path_lengths: np.ndarray,
    counters: np.ndarray,
) -> bool:
    """Adds a view to the map and repairs the searches. Returns whether a path exists."""
    grid, visit_stamps, searches, heaps = map_arrays
    env_index, row, column, top, left, moved_distance, blocked_action = step_records[batch_index]
    kinds, width, side = grid.reshape(-1), grid.shape[1], int(math.sqrt(views.shape[1]))
    goal = -top * width - left
    robot = (row - top) * width + column - left
    env_counters = counters[env_index]
    changed_cells, changed_count = np.full(side * side + 2, goal), 1
    if blocked_action >= 0:
        changed_cells[1] = robot + MOVES[blocked_action, 0] * width + MOVES[blocked_action, 1]
        if kinds[changed_cells[1]] == OPEN:
            kinds[changed_cells[1]], changed_count = BLOCKED, 2
    for row_offset in range(side):
        for column_offset in range(side):
            cell = robot + (row_offset - side // 2) * width + column_offset - side // 2
            kind = (
                WALL
                if views[batch_index, row_offset * side + column_offset] > 0.5 and cell != robot
                else OPEN
            )
            if kinds[cell] != kind and (kinds[cell] != BLOCKED or cell == robot):
                kinds[cell] = kind
                changed_cells[changed_count] = cell
                changed_count += 1
                env_counters[WALL_COUNT] += kind == WALL
    env_counters[CHANGE_COUNT] += changed_count - 1
    env_counters[IS_LOOPING] = changed_count == 1 and (
        env_counters[IS_LOOPING] or visit_stamps[robot] == env_counters[CHANGE_COUNT]
    )
    visit_stamps[robot] = env_counters[CHANGE_COUNT]
    for search_index in range(len(searches)):
        search_state, problem = searches[search_index], (width, goal, robot, moved_distance)
        dstar_lite.compute_shortest_path(
            search_state,
            heaps[search_index],
            kinds,
            costs[search_index],
            changed_cells[:changed_count],
            problem,
        )
        for action, (row_offset, column_offset) in enumerate(MOVES):
            neighbor = robot + row_offset * width + column_offset
            distance = search_state[neighbor, dstar_lite.G]
            is_open = kinds[neighbor] == OPEN and distance < dstar_lite.INFINITE_COST
            path_lengths[env_index, search_index, action] = (
                distance / dstar_lite.STEP_COST if is_open else np.inf
            )
    return path_lengths[env_index, 0].min() < np.inf
