"""Which cells a robot has searched, and the shortest paths to views of the others."""

import numba
import numpy as np

from wayout.algos.rescue.routes import fill_untried_moves
from wayout.algos.rescue.visibility_graph import NO_CELL, VisibilityGraph
from wayout.envs.fire_rescue.actions import MOVES, VIEW_DIRECTIONS

# Cell states, as bit flags. EMPTY and SUSPECT come from distant images, and UNSURE from a first
# image at close range. A cell's state only increases, so every search terminates.
UNSEEN, EMPTY, SUSPECT, UNSURE, RESOLVED = (1 << bit for bit in range(5))
# Fields of a path: its first move, its length, its final pose, and the target cells visible there.
FIRST_MOVE, STEPS, END_CELL, END_FACING, GAIN = range(5)
PATH_COUNT, NO_PATH = len(MOVES), -1
# A path's features include the number of unseen cells within each of these steps of its end.
RADII = (2, 4, 8)
PATH_FEATURE_COUNT = 6 + len(RADII)


def get_feature_count(graph: VisibilityGraph) -> int:
    return 1 + PATH_COUNT * PATH_FEATURE_COUNT + len(graph.cells)


class CoverageMap:
    """Cell `states` [env, cell] of concurrent missions. A pose is a cell index and a facing.

    `transitions` [cell, move] holds the cell in which each move ends, or UNTRIED.
    """

    def __init__(self, graph: VisibilityGraph, transitions: np.ndarray) -> None:
        self.graph, self._transitions = graph, fill_untried_moves(transitions)
        is_self_loop = self._transitions == np.arange(len(transitions))[:, None]
        self.is_searchable = ~is_self_loop.all(1) & ~graph.is_exit
        self.states = np.full((1, len(transitions)), RESOLVED, np.uint8)

    def reset(self, env_indices: np.ndarray) -> None:
        if (missing_count := env_indices.max(initial=0) + 1 - len(self.states)) > 0:
            self.states = np.pad(self.states, ((0, missing_count), (0, 0)))
        self.states[env_indices] = np.where(self.is_searchable, UNSEEN, RESOLVED)

    def get_visible_cells(self, poses: np.ndarray) -> np.ndarray:
        """Returns cell indices [pose, image, distance - 1], padded with NO_CELL."""
        return self.graph.sight_lines[poses[:, :1], VIEW_DIRECTIONS[poses[:, 1]]]

    def update(
        self,
        env_indices: np.ndarray,
        poses: np.ndarray,
        probabilities: np.ndarray,
        thresholds: tuple[float, float],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Updates the states of the cells that are visible from `poses`.

        Args:
            probabilities: The probability of a person in each cell of `get_visible_cells(poses)`.
            thresholds: The settings `doubt` and `sure`.

        Returns:
            Per env, the cell to report or NO_CELL, and whether an UNSEEN cell became visible.
        """
        ranges = (self.graph.close_range, self.graph.sight_range)
        return _update_states(
            self.states,
            env_indices,
            self.get_visible_cells(poses),
            probabilities,
            thresholds,
            ranges,
        )

    def find_paths(self, env_indices: np.ndarray, poses: np.ndarray, state_mask: int) -> np.ndarray:
        """Returns [env, path, field]: per first move, the shortest path to a view of a cell whose
        state is in `state_mask`. States other than UNSEEN need a view from close range.

        Paths are sorted by length, then by descending gain, and padded with copies of the first.
        If there is none, FIRST_MOVE is NO_PATH.
        """
        view_range = self.graph.sight_range if state_mask == UNSEEN else self.graph.close_range
        return _find_paths(
            self.states,
            env_indices,
            poses,
            (self.graph.sight_lines, self._transitions, view_range, state_mask),
        )

    def get_unseen_fractions(self, env_indices: np.ndarray) -> np.ndarray:
        return (self.states[env_indices] == UNSEEN).sum(1) / max(self.is_searchable.sum(), 1)

    def compute_features(self, env_indices: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """Returns the Q-network's input [env, feature] for a choice among `paths`."""
        fractions, steps = self.get_unseen_fractions(env_indices)[:, None], paths[..., STEPS]
        positions = 2 * self.graph.cells[paths[..., END_CELL]] / self.graph.cell_indices.shape - 1
        unseen_counts = _count_unseen_nearby(self.states, env_indices, paths, self._transitions)
        densities = unseen_counts / np.square(RADII)
        is_padding = paths[..., FIRST_MOVE] == paths[:, :1, FIRST_MOVE]
        scalars = (
            is_padding,
            np.log1p(steps),
            steps * fractions / 4,
            paths[..., GAIN] / self.graph.sight_range,
        )
        path_features = np.dstack([*scalars, positions, 2 * np.sqrt(densities)]).reshape(
            len(env_indices), -1
        )
        return np.hstack(
            [fractions, path_features, self.states[env_indices] == UNSEEN], dtype=np.float32
        )


@numba.njit(cache=True)
def _update_states(
    states: np.ndarray,
    env_indices: np.ndarray,
    visible_cells: np.ndarray,
    probabilities: np.ndarray,
    thresholds: tuple[float, float],
    ranges: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    (inspect_threshold, report_threshold), (close_range, sight_range) = thresholds, ranges
    reports = np.full(len(env_indices), NO_CELL)
    has_new_cells = np.zeros(len(env_indices), np.bool_)
    for row, env_index in enumerate(env_indices):
        for image, offset in np.ndindex(visible_cells.shape[1:]):
            cell, probability = visible_cells[row, image, offset], probabilities[row, image, offset]
            if cell == NO_CELL or states[env_index, cell] == RESOLVED:
                continue
            state = states[env_index, cell]
            if offset < close_range:
                state = UNSURE if probability >= inspect_threshold and state != UNSURE else RESOLVED
                if probability >= report_threshold:
                    reports[row] = cell
            elif (probability >= inspect_threshold and offset < sight_range) or probability > 0.5:
                state = max(state, SUSPECT)
            elif state == UNSEEN and offset < sight_range:
                state = EMPTY
            has_new_cells[row] |= state != UNSEEN and states[env_index, cell] == UNSEEN
            states[env_index, cell] = state
    return reports, has_new_cells


@numba.njit(cache=True)
def _find_paths(
    states: np.ndarray,
    env_indices: np.ndarray,
    poses: np.ndarray,
    parameters: tuple[np.ndarray, np.ndarray, int, int],
) -> np.ndarray:
    """Breadth-first search over poses, since visibility depends on the facing."""
    sight_lines, transitions, view_range, state_mask = parameters
    paths = np.zeros((len(env_indices), PATH_COUNT, 5), np.int64)
    visited_by = np.full(transitions.size, -1)
    queue, steps = np.empty(transitions.size, np.int64), np.empty(transitions.size, np.int64)
    for row, env_index in enumerate(env_indices):
        path_count, cell_states = 0, states[env_index]
        for first_move in range(PATH_COUNT * (cell_states & state_mask).any()):
            if transitions[poses[row, 0], first_move] == poses[row, 0]:
                continue
            search_id, head, tail = row * PATH_COUNT + first_move, 0, 1
            queue[0], steps[0] = transitions[poses[row, 0], first_move] * PATH_COUNT + first_move, 1
            visited_by[queue[0]], gain = search_id, 0
            while head < tail:
                cell, facing = divmod(queue[head], PATH_COUNT)
                for direction in VIEW_DIRECTIONS[facing]:
                    for visible in sight_lines[cell, direction, :view_range]:
                        gain += visible != NO_CELL and cell_states[visible] & state_mask > 0
                if gain:
                    break
                for move in range(PATH_COUNT):
                    pose = transitions[cell, move] * PATH_COUNT + move
                    if transitions[cell, move] != cell and visited_by[pose] != search_id:
                        queue[tail] = pose
                        steps[tail] = steps[head] + 1
                        visited_by[pose] = search_id
                        tail += 1
                head += 1
            if gain:
                _insert_sorted(
                    paths[row], path_count, (first_move, steps[head], cell, facing, gain)
                )
                path_count += 1
        if not path_count:
            paths[row, 0, FIRST_MOVE] = NO_PATH
        for padding in range(max(path_count, 1), PATH_COUNT):
            for field in range(5):
                paths[row, padding, field] = paths[row, 0, field]
    return paths


@numba.njit(cache=True)
def _insert_sorted(paths: np.ndarray, index: int, path: tuple[int, ...]) -> None:
    """Inserts `path` among the first `index` rows of `paths`, which are sorted."""
    while index and (path[STEPS], -path[GAIN]) < (paths[index - 1, STEPS], -paths[index - 1, GAIN]):
        for field in range(5):
            paths[index, field] = paths[index - 1, field]
        index -= 1
    for field in range(5):
        paths[index, field] = path[field]


@numba.njit(cache=True)
def _count_unseen_nearby(
    states: np.ndarray, env_indices: np.ndarray, paths: np.ndarray, transitions: np.ndarray
) -> np.ndarray:
    """Returns [env, path, radius]: the unseen cells within each of RADII of the path's end."""
    counts = np.zeros((len(env_indices), PATH_COUNT, len(RADII)))
    visited_by = np.full(len(transitions), -1)
    queue, steps = np.empty(len(transitions), np.int64), np.empty(len(transitions), np.int64)
    for row, path in np.ndindex(len(env_indices), PATH_COUNT):
        search_id, head, tail = row * PATH_COUNT + path, 0, 1
        queue[0], steps[0] = paths[row, path, END_CELL], 0
        visited_by[queue[0]] = search_id
        while head < tail:
            for ring in range(len(RADII) * (states[env_indices[row], queue[head]] == UNSEEN)):
                counts[row, path, ring] += steps[head] <= RADII[ring]
            for cell in transitions[queue[head]]:
                if visited_by[cell] != search_id and steps[head] < RADII[-1]:
                    queue[tail], steps[tail], visited_by[cell] = cell, steps[head] + 1, search_id
                    tail += 1
            head += 1
    return counts
