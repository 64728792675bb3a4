"""A sliding window of a source-seeking robot's observations and actions."""

import numba
import numpy as np

from wayout.algos.estimation.memory import Memory
from wayout.envs.source_seeking.motion import HEADING_COUNT, NO_MOVE, MotionModel

# Columns of a window's step: the position, the reading there, and the action that led there.
X, Y, READING, ACTION = range(4)
SAP_FEATURE_COUNT, RAP_FEATURE_COUNT = 2 + HEADING_COUNT, 4


class SourceMemory(Memory):
    """Base class of the source task's memories. `arrays["points"]` is each robot's grid point."""

    def __init__(self, motion: MotionModel, **shapes: tuple[int, ...]) -> None:
        super().__init__(points=(2,), **shapes)
        self.motion, self.reading_unit = motion, 1.0

    def scale_readings(self, readings: np.ndarray) -> np.ndarray:
        """Compresses `readings`, which span orders of magnitude, with asinh."""
        return np.arcsinh(readings / self.reading_unit)

    def _update_state(
        self, observations: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        self.arrays["points"][env_indices] = self.motion.get_grid_points(observations)
        self._add_readings(self.scale_readings(observations[:, 2]), env_indices, is_first)

    def _add_readings(
        self, readings: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        raise NotImplementedError

    def simulate_paths(self, env_indices: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """Returns grid points [node, position, 2]: the robot's position, the position after each
        action of `paths` [node, depth], and the position after each heading from the path's end."""
        return self.motion.simulate_paths(self.arrays["points"][env_indices], paths)

    def compute_features(
        self, env_indices: np.ndarray, paths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the SAP and RAP inputs of the search nodes at the ends of `paths` [node, depth].

        `env_indices` [node] selects each node's episode. A path may be padded with NO_MOVE.
        """
        raise NotImplementedError


class ObservationHistory(SourceMemory):
    """The last `length` steps, oldest first.

    Steps before an episode's start are padded with the start position and a NaN reading.
    """

    def __init__(self, motion: MotionModel, length: int) -> None:
        super().__init__(motion, window=(length, 4))

    def _add_readings(
        self, readings: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        actions = np.where(is_first, NO_MOVE, self.arrays["actions"][env_indices])
        latest = np.column_stack([self.arrays["points"][env_indices], readings, actions])
        window = np.roll(self.arrays["window"][env_indices], -1, axis=1)
        window[is_first] = latest[is_first, None] * (1, 1, np.nan, 1)
        window[:, -1] = latest
        self.arrays["window"][env_indices] = window

    def compute_features(
        self, env_indices: np.ndarray, paths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = self.motion.plan.cells.shape
        return _compute_window_features(
            self.arrays["window"],
            env_indices,
            paths,
            self.simulate_paths(env_indices, paths),
            shape,
        )


@numba.njit(cache=True)
def _compute_window_features(
    windows: np.ndarray,
    env_indices: np.ndarray,
    paths: np.ndarray,
    positions: np.ndarray,
    shape: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Returns SAP's input [node, step, position and one-hot action] and RAP's input
    [node, move, step x (position, reading, has reading)]. Simulated steps have no reading."""
    node_count, length = len(env_indices), windows.shape[1]
    sap = np.zeros((node_count, length, SAP_FEATURE_COUNT), np.float32)
    rap = np.zeros((node_count, HEADING_COUNT, length, RAP_FEATURE_COUNT), np.float32)
    for node, env_index in enumerate(env_indices):
        depth = np.count_nonzero(paths[node] != NO_MOVE)
        for step in range(length):
            path_step = depth + step - length
            if path_step < 0:
                grid_x, grid_y, reading, action = windows[env_index, depth + step]
            else:
                grid_x, grid_y = positions[node, 1 + path_step]
                reading, action = np.nan, paths[node, path_step]
            x, y = 2 * grid_x / shape[1] - 1, 1 - 2 * grid_y / shape[0]
            sap[node, step, 0], sap[node, step, 1] = x, y
            if action != NO_MOVE:
                sap[node, step, 2 + int(action)] = 1
            for move in range(HEADING_COUNT * (step > 0)):
                rap[node, move, step - 1, 0], rap[node, move, step - 1, 1] = x, y
                if not np.isnan(reading):
                    rap[node, move, step - 1, 2], rap[node, move, step - 1, 3] = reading / 3, 1
        for move in range(HEADING_COUNT):
            grid_x, grid_y = positions[node, move - HEADING_COUNT]
            rap[node, move, -1, 0] = 2 * grid_x / shape[1] - 1
            rap[node, move, -1, 1] = 1 - 2 * grid_y / shape[0]
    return sap, rap.reshape(node_count, HEADING_COUNT, length * RAP_FEATURE_COUNT)
