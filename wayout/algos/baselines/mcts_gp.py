"""The `mcts-gp` baseline of the source task."""

import math

import numba
import numpy as np

from wayout.algos.baselines.source_seeker import SourceSeekerBaseline
from wayout.algos.estimation.observation_history import READING, ObservationHistory
from wayout.algos.planning.mcts import ModelOutput, TreeSearch
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.source_seeking.motion import HEADING_COUNT, make_motion_model


class GaussianProcessAgent(SourceSeekerBaseline[ObservationHistory]):
    """DS-MCTS's tree search, with a uniform prior for SAP and a Gaussian process for RAP.

    A move's reward is the increase in the upper confidence bound (UCB) of the reading. The kernel
    is rational quadratic, whose heavy tail suits a long-range signal.

    Args:
        window: The number of readings that the process is conditioned on.
        length_scale: The kernel's length scale, in metres.
        noise: The standard deviation of the observation noise, in scaled readings.
        mean: The prior mean, in scaled readings.
        ucb_weight: The number of standard deviations in the UCB.
    """

    def __init__(
        self,
        task_info: TaskInfo,
        window: int = 27,
        length_scale: float = 2.5,
        noise: float = 0.67,
        mean: float = 1.65,
        ucb_weight: float = 1.56,
        gamma: float = 0.43,
        uct_weight: float = 2.0,
    ) -> None:
        super().__init__(task_info, ObservationHistory(make_motion_model(task_info), window))
        self._scale = length_scale / task_info.get_plan().cell_size
        self._noise, self._mean, self._ucb_weight = noise, mean, ucb_weight
        self._search = TreeSearch(HEADING_COUNT, 200, 4, uct_weight, gamma, "best")

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        window = self.memory.arrays["window"][env_indices]
        points, is_valid = window[:, :, :2] / self._scale, np.isfinite(window[:, :, READING])
        kernel = 1 / (1 + np.square(points[:, :, None] - points[:, None]).sum(-1))
        # The padding before an episode's first step gets effectively infinite noise.
        variances = np.where(is_valid, self._noise**2, 1e12)
        inverse = np.linalg.inv(kernel + variances[:, None] * np.eye(window.shape[1]))
        weights = inverse @ np.nan_to_num(window[:, :, READING, None] - self._mean)
        posterior = (points, inverse, weights[..., 0], is_valid.argmax(1))

        def evaluate_nodes(tree_indices: np.ndarray, paths: np.ndarray) -> ModelOutput:
            nodes = (
                self.memory.simulate_paths(env_indices[tree_indices], paths)[
                    :, -HEADING_COUNT - 1 :
                ]
                / self._scale
            )
            bounds = _compute_upper_bounds(posterior, tree_indices, nodes, self._ucb_weight)
            return ModelOutput(
                np.full_like(bounds[:, 1:], 1 / HEADING_COUNT), bounds[:, 1:] - bounds[:, :1]
            )

        return self._search.run(
            evaluate_nodes, self.memory.arrays["steps"][env_indices]
        ).get_best_actions()


@numba.njit(cache=True, fastmath=True)
def _compute_upper_bounds(
    posterior: tuple[np.ndarray, ...],
    tree_indices: np.ndarray,
    nodes: np.ndarray,
    ucb_weight: float,
) -> np.ndarray:
    """Returns the UCB at each of `nodes`, which are [tree, node, (x, y)] in length scales."""
    points, inverse, weights, first_steps = posterior
    bounds, covariances = np.empty(nodes.shape[:2], np.float32), np.empty(points.shape[1])
    for row, tree in enumerate(tree_indices):
        steps = range(first_steps[tree], points.shape[1])
        for node in range(nodes.shape[1]):
            mean, variance = 0.0, 1.0
            for step in steps:
                dx = points[tree, step, 0] - nodes[row, node, 0]
                dy = points[tree, step, 1] - nodes[row, node, 1]
                covariances[step] = 1 / (1 + dx * dx + dy * dy)
                mean += covariances[step] * weights[tree, step]
            for step in steps:
                for other in steps:
                    variance -= covariances[step] * inverse[tree, step, other] * covariances[other]
            bounds[row, node] = mean + ucb_weight * math.sqrt(max(variance, 0.0))
    return bounds
