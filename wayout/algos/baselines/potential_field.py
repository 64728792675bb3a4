"""The `potential-field` baseline of the evacuation task."""

import numpy as np

from wayout.algos.baselines.base import PoseBaseline
from wayout.algos.baselines.planners import compute_steering_action, get_inflated_plan
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import EXIT


class PotentialFieldAgent(PoseBaseline):
    """The nearest exit attracts the robot with unit force, and its rays' hits repel it.

    Args:
        repulsion_range: The distance in metres beyond which a hit exerts no force.
        wall_gain: The repulsive gain of walls.
        danger_gain: The repulsive gain of danger.
        vortex_angle: Radians by which the repulsion is rotated, to avoid local minima at walls.
        momentum: The force along the current heading.
    """

    inputs_description = "its observations, its own pose and where the exits are"

    def __init__(
        self,
        task_info: TaskInfo,
        repulsion_range: float = 2.9,
        wall_gain: float = 0.79,
        danger_gain: float = 0.71,
        vortex_angle: float = 0.17,
        momentum: float = 1.7,
    ) -> None:
        super().__init__(task_info)
        self._settings = task_info.get_settings(EvacuationSettings)
        self._repulsion_range, self._momentum = repulsion_range, momentum
        self._gains = np.array([wall_gain, danger_gain]) * np.exp(1j * vortex_angle)
        rows, columns = np.nonzero(get_inflated_plan(task_info).cells == EXIT)
        self._exits = columns + 0.5 - 1j * (rows + 0.5)

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        # Vectors are complex numbers, with the real axis rightward and the imaginary axis upward.
        settings, (x, y, headings) = self._settings, self._poses.T
        offsets = self._exits - (x - 1j * y)[:, None]
        nearest_offsets = offsets[np.arange(len(env_indices)), np.abs(offsets).argmin(1)]
        ranges = observations.reshape(len(env_indices), -1, 3)[:, :, :2] * settings.ray_range
        proximities = np.maximum(
            1 / np.maximum(ranges - settings.radius, 0.01) - 1 / self._repulsion_range, 0
        )
        rays = np.exp(1j * (headings[:, None] + np.radians(settings.get_ray_angles())))
        forces = nearest_offsets / np.abs(nearest_offsets) + self._momentum * np.exp(1j * headings)
        forces -= (rays * (proximities @ self._gains)).sum(1) * 7 / rays.shape[1]
        moves = zip(headings, forces.real, -forces.imag, strict=True)
        return np.array(
            [compute_steering_action(settings, *move, settings.max_move) for move in moves]
        )
