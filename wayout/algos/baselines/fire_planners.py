"""Baselines for a spreading fire. They share one planner, and differ in their fire forecast."""

import numpy as np

from wayout.algos.baselines.base import Baseline, MemoryBaseline
from wayout.algos.baselines.planners import get_ray_hit_cells
from wayout.algos.core.agent import StateBatch
from wayout.algos.estimation.fire_belief import FireBelief
from wayout.algos.planning.escape_planner import NEVER, EscapePlanner, Forecast
from wayout.algos.planning.fire_model import FireModel
from wayout.algos.wrappers.residual import ResidualWrapper
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.evacuation.spreading_fire_env import (
    DANGER_READING,
    POSE_SIZE,
    READINGS,
    SMOKE_READING,
)
from wayout.envs.maps.floor_plan import DANGER

SINGLE_HYPOTHESIS_WEIGHTS = np.ones((1, 1), np.float32)


def _make_fire_model(task_info: TaskInfo) -> FireModel:
    return FireModel(task_info.get_settings(EvacuationSettings), task_info.get_plan())


class ForecastBaseline(Baseline):
    """Plans each episode's escape for a single forecast of the fire's arrival steps."""

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info)
        self._planner = EscapePlanner(_make_fire_model(task_info))
        self._forecasts: dict[int, Forecast] = {}
        self._step_counts: dict[int, int] = {}

    def reset_envs(self, env_indices: np.ndarray) -> None:
        self._step_counts |= dict.fromkeys(env_indices.tolist(), 0)

    def _update_forecast(self, env_index: int, pose: np.ndarray, observation: np.ndarray) -> None:
        """Revises the forecast before each action."""

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        planner, actions = self._planner, []
        poses = planner.extract_poses(observations)
        inputs = zip(env_indices.tolist(), poses, observations, strict=True)
        for env_index, pose, observation in inputs:
            self._update_forecast(env_index, pose, observation)
            steps = np.array([self._step_counts[env_index]], float)
            hypothesis = self._forecasts[env_index], SINGLE_HYPOTHESIS_WEIGHTS
            actions.append(planner.estimate_escapes(*hypothesis, pose[None], steps).actions[0])
            self._step_counts[env_index] += 1
        return np.array(actions)


class ClairvoyantAgent(ForecastBaseline):
    """Plans with the true step at which the fire reaches each cell."""

    inputs_description = "its pose, the plan, and the fire's whole future"
    privileged_episode_state = ("fire_arrival_steps",)

    def set_privileged_state(self, name: str, values: StateBatch, env_indices: np.ndarray) -> None:
        for env_index, arrival_steps in zip(env_indices.tolist(), values, strict=True):
            arrivals = self._planner.gather_open_cells(arrival_steps)
            self._forecasts[env_index] = self._planner.compute_forecast(arrivals[:, None])


class FireReplanAgent(ForecastBaseline):
    """Replans whenever a ray shows fire or smoke earlier than its forecast.

    Args:
        margin: Metres added to the radius of each observed fire.
        smoke_gap: Assumed distance in metres from observed smoke to the flames.
        speed_factor: Assumed spread speed, as a multiple of the true one.
    """

    inputs_description = "its observations, the plan, and the fire's speed"

    def __init__(
        self,
        task_info: TaskInfo,
        margin: float = 0.92,
        smoke_gap: float = 2.96,
        speed_factor: float = 1.19,
    ) -> None:
        super().__init__(task_info)
        planner = self._planner
        self._speed = speed_factor * planner.fire.speed
        self._gaps = {DANGER_READING: -margin, SMOKE_READING: smoke_gap - margin}
        self._is_flammable = planner.plan.cells < DANGER  # the plan's static hazards do not spread
        self._arrivals: dict[int, np.ndarray] = {}
        self._no_fire_arrivals = planner.gather_open_cells(np.full(self._is_flammable.shape, NEVER))
        self._no_fire_forecast = planner.compute_forecast(self._no_fire_arrivals[:, None])

    def _update_forecast(self, env_index: int, pose: np.ndarray, observation: np.ndarray) -> None:
        planner, step = self._planner, self._step_counts[env_index]
        cell_size = planner.plan.cell_size
        if not step:
            self._arrivals[env_index] = self._no_fire_arrivals
            self._forecasts[env_index] = self._no_fire_forecast
        arrivals = self._arrivals[env_index]
        rays = observation[:-POSE_SIZE].reshape(-1, len(READINGS))
        for channel, gap in self._gaps.items():
            cells = get_ray_hit_cells(planner.task, cell_size, pose - (1, 1, 0), rays[:, channel])
            cells = np.clip(cells, 0, np.subtract(self._is_flammable.shape, 1))
            forecast_steps = arrivals[planner.cell_indices[*(cells.T + 1)]]
            is_unexpected = forecast_steps > step + (gap + cell_size) / self._speed
            if len(cells := cells[is_unexpected & self._is_flammable[*cells.T]]):
                distances = gap + cell_size * planner.spread_planner.compute_distances(cells)
                new_arrivals = planner.gather_open_cells(step + distances / self._speed)
                arrivals = np.minimum(arrivals, new_arrivals)
        if arrivals is not self._arrivals[env_index]:
            self._arrivals[env_index] = arrivals
            self._forecasts[env_index] = planner.compute_forecast(arrivals[:, None])


class FireBayesAgent(MemoryBaseline[FireBelief]):
    """The filter and planner of `memory: fire`, without the network's residual action."""

    inputs_description = ResidualWrapper.inputs_description

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info, FireBelief(_make_fire_model(task_info)))

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        posterior = self.memory.compute_posterior(env_indices)
        return self.memory.estimate_escapes(env_indices, posterior).actions
