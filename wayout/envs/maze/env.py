"""Find the way out of a grid.

Observation: the robot's cell, row by row, one-hot; or its index with `one_hot=False`.
Actions: up, down, left, right.
Rewards: -1 a step, also against the edge; -10 against a wall; +10 at an exit; -50 in danger.
End: an exit or danger. Truncated after 100 steps, or the plan's width x height if that is more.
"""

from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from wayout.envs.core.base_env import DIED, RUNNING, SUCCEEDED, TIMED_OUT
from wayout.envs.core.exit_env import ExitVectorEnv
from wayout.envs.maps.floor_plan import DANGER, EXIT, WALL
from wayout.envs.maze.config import MazeSettings

ROW_STEPS = (-1, 1, 0, 0)
COLUMN_STEPS = (0, 0, -1, 1)
OUTSIDE = WALL + 1  # the kind of the cells beyond a plan's edge


class MazeVectorEnv(ExitVectorEnv):
    settings_class = MazeSettings
    settings: MazeSettings
    observes_markov_state = True

    def __init__(self, num_envs: int = 1, one_hot: bool = True, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        settings, cell_count = self.settings, self.plan.cells.size
        self._one_hot = one_hot
        self.max_steps = settings.max_steps or max(100, cell_count)
        self._kernel_arguments = (
            np.pad(self.inflated_plan.cells, 1, constant_values=OUTSIDE)[None],
            self._padded_distances[None],
            np.array([self.max_steps]),
            get_kernel_parameters(settings, self.plan.cell_size),
        )
        self._set_spaces(
            spaces.Box(0, 1, (cell_count,), np.float32) if one_hot else spaces.Discrete(cell_count)
        )

    def compute_required_steps(self) -> np.ndarray:
        if not self.settings.max_steps:
            return np.empty(0)
        return np.rint(self._get_start_distances() / self.plan.cell_size)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        actions = actions.astype(np.int64, casting="same_kind")
        step_episodes(self._episodes, actions, *self._kernel_arguments, rewards, shaping)

    def _get_observations(self) -> np.ndarray:
        indices = _compute_cell_indices(self._episodes, self.plan.width)
        if not self._one_hot:
            return indices
        one_hot = np.zeros((self.num_envs, self.plan.cells.size), np.float32)
        one_hot[np.arange(self.num_envs), indices] = 1
        return one_hot

    def get_poses(self) -> np.ndarray:
        return super().get_poses()[:, :2]


def get_kernel_parameters(settings: MazeSettings, cell_size: float) -> tuple[float, ...]:
    rewards = (settings.step_reward, settings.wall_reward, settings.danger_reward)
    return cell_size, *rewards, settings.exit_reward, settings.progress_shaping


@numba.njit(cache=True)
def _compute_cell_indices(episodes: np.ndarray, width: int) -> np.ndarray:
    indices = np.empty(len(episodes), np.int64)
    for index in range(len(episodes)):
        indices[index] = (int(episodes[index].y) - 1) * width + int(episodes[index].x) - 1
    return indices


@numba.njit(cache=True)
def step_episodes(
    episodes: np.ndarray,
    actions: np.ndarray,
    cells: np.ndarray,
    distances: np.ndarray,
    step_limits: np.ndarray,
    parameters: tuple[float, ...],
    rewards: np.ndarray,
    shaping: np.ndarray,
) -> None:
    """The first axis of `cells`, `distances` and `step_limits` is the env, or has length 1."""
    cell_size, step_reward, wall_reward, danger_reward, exit_reward, progress_shaping = parameters
    for action in actions:
        if not 0 <= action < 4:
            raise ValueError("a maze action must be 0, 1, 2 or 3")
    for index in range(len(episodes)):
        episode = episodes[index]
        if episode.outcome != RUNNING:
            continue
        row = int(episode.y) + ROW_STEPS[actions[index]]
        column = int(episode.x) + COLUMN_STEPS[actions[index]]
        kind = cells[min(index, len(cells) - 1), row, column]
        rewards[index] = step_reward
        if kind <= DANGER:
            episode.x, episode.y = column + 0.5, row + 0.5
            episode.travelled += cell_size
        elif kind != OUTSIDE:
            rewards[index] = wall_reward
        if kind <= EXIT:
            remaining = distances[min(index, len(distances) - 1), row, column]
            shaping[index] = progress_shaping * ((episode.remaining - remaining) / cell_size)
            episode.remaining = remaining
        episode.steps += 1
        if episode.remaining == 0:
            rewards[index], episode.outcome = exit_reward, SUCCEEDED
        elif kind == DANGER:
            rewards[index], episode.outcome = danger_reward, DIED
        elif episode.steps >= step_limits[min(index, len(step_limits) - 1)]:
            episode.outcome = TIMED_OUT
