"""The exact posterior over a plume's source, and its features at the nodes of a tree search."""

import numba
import numpy as np

from wayout.algos.estimation.memory import Memory
from wayout.algos.planning.mcts import NO_INDEX
from wayout.envs.plume.config import PlumeSettings
from wayout.envs.plume.env import compute_hit_probabilities, get_neighbor

MOVE_COUNT = 4
# A belief's features are its mass pooled onto a robot-centred grid of knots, finest at the centre,
KNOT_COUNT = 15
# followed by two Renyi entropies, which pooling would blur, and the mean distance to the source.
BELIEF_FEATURE_COUNT = KNOT_COUNT * KNOT_COUNT + 3
FEATURE_GAIN = 4.0
# Keeps float32 products out of the slow subnormal range.
MIN_WEIGHT = 1e-15


class PlumeBelief(Memory):
    """Per env, `arrays` holds the posterior `weights` [row, column], the robot's `cell`, and
    `returns` [row, column]: the number of visits to each cell since the last hit."""

    def __init__(self, settings: PlumeSettings) -> None:
        shape = (settings.size, settings.size)
        super().__init__(weights=shape, returns=shape, cell=(2,))
        self.settings, self.hit_probabilities = settings, compute_hit_probabilities(settings)
        floored = np.maximum(self.hit_probabilities, MIN_WEIGHT * (self.hit_probabilities > 0))
        self._tables = (floored.astype(np.float32), *_build_knots(settings.size))

    def _update_state(
        self, observations: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        limits = (self.settings.size, self.settings.size, len(self.hit_probabilities))
        if (observations % 1).any() or not ((observations >= 0) & (observations < limits)).all():
            raise ValueError(f"column, row and hits must be whole numbers from 0, below {limits}")
        arrays, integers = self.arrays, observations.astype(np.int64)
        arrays["weights"][env_indices[is_first]] = 1
        arrays["returns"][env_indices[is_first | (integers[:, 2] > 0)]] = 0
        arrays["returns"][env_indices, integers[:, 1], integers[:, 0]] += 1
        arrays["cell"][env_indices] = integers[:, 1::-1]
        _update_beliefs(arrays["weights"], env_indices, integers, self.hit_probabilities)

    def get_next_cells(self, env_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows and the columns [env, move] in which the moves end."""
        return _get_next_cells(
            self.arrays["cell"][env_indices].astype(np.int64), self.settings.size
        )

    def compute_features(
        self, env_indices: np.ndarray, paths: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Describes the search nodes at the ends of `paths` [node, depth] of (move, hits) edges.

        Returns:
            The nodes' features [node, feature], their children's features [node, move, hits,
            feature], and the children's probabilities [node, move, hits]. A move finds the source
            with the probability that is missing from the sum over hits.
        """
        return _compute_features(
            self.arrays["weights"], self.arrays["cell"], env_indices, paths, self._tables
        )


def _build_knots(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each knot's offset in cells, and the linear interpolation weights [offset, knot]."""
    radii = np.arange(KNOT_COUNT // 2 + 1.0)
    radii[2:] = np.maximum(np.geomspace(2, 0.75 * size, len(radii) - 2).round(), radii[2:])
    radii[-1] = max(radii[-1], size - 1)
    knots, offsets = np.concatenate([-radii[:0:-1], radii]), np.arange(1 - size, size)
    weights = np.stack([np.interp(offsets, knots, basis) for basis in np.eye(KNOT_COUNT)], axis=1)
    return knots.astype(np.float32), weights.astype(np.float32)


@numba.njit(cache=True)
def _get_next_cells(cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.empty((2, len(cells), MOVE_COUNT), np.int64)
    for index, (row, column) in enumerate(cells):
        for move in range(MOVE_COUNT):
            rows[index, move], columns[index, move] = get_neighbor(row, column, move, size)
    return rows, columns


@numba.njit(cache=True)
def _update_beliefs(
    weights: np.ndarray, env_indices: np.ndarray, observations: np.ndarray, likelihoods: np.ndarray
) -> None:
    for env_index, (column, row, hits) in zip(env_indices, observations):  # noqa: B905
        _apply_bayes_rule(weights[env_index], likelihoods[hits], row, column)


@numba.njit(cache=True, fastmath=True, inline="always")
def _multiply_by_likelihood(
    belief: np.ndarray, likelihood: np.ndarray, row: int, column: int, out: np.ndarray
) -> None:
    """`likelihood` is indexed by the source's offset from the robot at (`row`, `column`)."""
    size = len(belief)
    for y in range(size):
        belief_row, window, out_row = belief[y], likelihood[size - 1 - row + y], out[y]
        window = window[size - 1 - column :]
        for x in range(size):
            out_row[x] = belief_row[x] * window[x]


@numba.njit(cache=True, fastmath=True)
def _apply_bayes_rule(belief: np.ndarray, likelihood: np.ndarray, row: int, column: int) -> None:
    """Updates and normalizes `belief` in place."""
    _multiply_by_likelihood(belief, likelihood, row, column, belief)
    flat, total = belief.reshape(-1), 1e-30
    for weight in flat:
        total += weight
    scale = 1 / total
    for cell in range(len(flat)):
        flat[cell] = max(flat[cell] * scale, MIN_WEIGHT)


@numba.njit(cache=True, fastmath=True)
def _compute_features(
    weights: np.ndarray,
    cells: np.ndarray,
    env_indices: np.ndarray,
    paths: np.ndarray,
    tables: tuple[np.ndarray, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    likelihoods, knots, knot_weights = tables
    node_count, size, bin_count = len(env_indices), weights.shape[1], len(likelihoods)
    node_features = np.empty((node_count, BELIEF_FEATURE_COUNT), np.float32)
    child_features = np.empty((node_count, MOVE_COUNT, bin_count, BELIEF_FEATURE_COUNT), np.float32)
    probabilities = np.empty((node_count, MOVE_COUNT, bin_count), np.float32)
    joint = np.empty((size, size), np.float32)
    pooled_rows = np.empty((KNOT_COUNT, size), np.float32)
    pooled = np.empty((KNOT_COUNT, KNOT_COUNT), np.float32)
    workspace = (knots, knot_weights, pooled_rows, pooled)
    for node, env_index in enumerate(env_indices):
        belief = weights[env_index].astype(np.float32)
        row, column = int(cells[env_index, 0]), int(cells[env_index, 1])
        for edge in paths[node]:
            if edge != NO_INDEX:
                row, column = get_neighbor(row, column, edge // bin_count, size)
                _apply_bayes_rule(belief, likelihoods[edge % bin_count], row, column)
        _pool_belief(belief, row, column, workspace, node_features[node])
        for move in range(MOVE_COUNT):
            next_row, next_column = get_neighbor(row, column, move, size)
            for hits in range(bin_count):
                _multiply_by_likelihood(belief, likelihoods[hits], next_row, next_column, joint)
                features = child_features[node, move, hits]
                probabilities[node, move, hits] = _pool_belief(
                    joint, next_row, next_column, workspace, features
                )
    return node_features, child_features, probabilities


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _pool_belief(
    masses: np.ndarray, row: int, column: int, workspace: tuple[np.ndarray, ...], out: np.ndarray
) -> float:
    """Writes the features of the unnormalized belief `masses` to `out`, and returns its sum.

    The pooled grid is reflected so that its mean lies in one fixed octant, which makes the features
    invariant under the 8 symmetries of the square.
    """
    knots, knot_weights, pooled_rows, pooled = workspace
    size = len(masses)
    np.dot(knot_weights[size - 1 - row : 2 * size - 1 - row].T, masses, pooled_rows)
    np.dot(pooled_rows, knot_weights[size - 1 - column : 2 * size - 1 - column], pooled)
    total = np.float32(1e-35)
    y_moment = x_moment = distance_sum = sqrt_sum = square_sum = np.float32(0)
    for y in range(KNOT_COUNT):
        for x in range(KNOT_COUNT):
            mass = pooled[y, x]
            total += mass
            y_moment += mass * knots[y]
            x_moment += mass * knots[x]
            distance_sum += mass * (abs(knots[y]) + abs(knots[x]))
    offset = (KNOT_COUNT - 1) * (KNOT_COUNT * (y_moment < 0) + (x_moment < 0))
    y_stride, x_stride = -KNOT_COUNT if y_moment < 0 else KNOT_COUNT, -1 if x_moment < 0 else 1
    if abs(y_moment) > abs(x_moment):
        y_stride, x_stride = x_stride, y_stride
    flat = pooled.reshape(-1)
    for y in range(KNOT_COUNT):
        for x in range(KNOT_COUNT):
            out[y * KNOT_COUNT + x] = flat[np.uint64(offset + y * y_stride + x * x_stride)]
    scale = np.float32(FEATURE_GAIN**2) / total
    for knot in range(KNOT_COUNT * KNOT_COUNT):
        out[knot] = np.sqrt(out[knot] * scale)
    cells, inverse_total = masses.reshape(-1), 1 / total
    for cell in range(len(cells)):
        probability = cells[cell] * inverse_total
        sqrt_sum += np.sqrt(probability)
        square_sum += max(probability, np.float32(1e-9)) ** 2
    out[-3] = 2 * np.log(np.maximum(sqrt_sum, 1)) - np.log(size)
    out[-2] = -np.log(square_sum) - np.log(size)
    out[-1] = 2 * np.log1p(distance_sum * inverse_total) - np.log(size)
    return float(total)
