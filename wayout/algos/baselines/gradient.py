"""The `gradient` baseline of the source task."""

import numpy as np

from wayout.algos.baselines.source_seeker import SourceSeekerBaseline
from wayout.algos.estimation.observation_history import READING, ObservationHistory
from wayout.algos.planning.mcts import make_root_paths
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.source_seeking.motion import make_motion_model


class GradientAgent(SourceSeekerBaseline[ObservationHistory]):
    """Ascends the plane that ridge regression fits to the last `window` readings.

    Args:
        ridge: The regularization coefficient.
        momentum: The weight of the previous move, which is added to the gradient.
        noise_scale: The standard deviation of noise on each move's score. Without it, collinear
            readings would leave the plane undetermined.
    """

    def __init__(
        self,
        task_info: TaskInfo,
        window: int = 8,
        ridge: float = 1.0,
        momentum: float = 0.037,
        noise_scale: float = 0.07,
    ) -> None:
        super().__init__(task_info, ObservationHistory(make_motion_model(task_info), window))
        self._ridge, self._momentum, self._noise_scale = ridge, momentum, noise_scale
        self._rng = np.random.default_rng(0)

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        window = self.memory.arrays["window"][env_indices]
        cell_size = self.memory.motion.plan.cell_size
        is_valid = np.isfinite(window[:, :, READING, None])
        samples = np.where(is_valid, window[:, :, : READING + 1] * (cell_size, cell_size, 1), 0)
        means = samples.sum(1, keepdims=True) / is_valid.sum(1, keepdims=True)
        centered = is_valid * (samples - means)
        moments = centered[:, :, :2].mT @ centered
        gradient = np.linalg.solve(moments[:, :, :2] + self._ridge * np.eye(2), moments[:, :, 2:])
        last_move = cell_size * (window[:, -1, :2] - window[:, -2, :2])[..., None]
        positions = self.memory.simulate_paths(env_indices, make_root_paths(env_indices))
        moves = cell_size * (positions[:, 1:] - positions[:, :1])
        scores = (moves @ (gradient + self._momentum * last_move))[..., 0]
        scores += self._noise_scale * self._rng.standard_normal(scores.shape)
        # Penalize moves that a wall or the plan's edge truncates.
        is_blocked = np.linalg.norm(moves, axis=2) < 0.7 * self.memory.motion.step_length
        return (scores - 100 * is_blocked).argmax(1)
