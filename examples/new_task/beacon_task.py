"""A new task in one module: walk to a beacon, observing only the vector to it.

A task is a settings class, a vector env, and one call of `register_task`. To train it, run
`python -c "import beacon_task, wayout; wayout.train('spec.yaml')"` in this directory.
"""

from typing import Literal

import numpy as np
from gymnasium import spaces
from pydantic import PositiveInt

import wayout
from wayout.envs.core.base_env import RUNNING, SUCCEEDED, TIMED_OUT, BaseVectorEnv
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.rng import sample_uniform
from wayout.envs.maps.floor_plan import EXIT

MOVES = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])  # x and y of up, down, left and right


class BeaconSettings(PlanSettings):
    env_id = "Beacon-v0"
    env_class = "beacon_task:BeaconVectorEnv"
    built_in_plan = "field-20x20.txt"
    character_size = 1.0
    finest_default_cell = 0.5
    action_space = spaces.Discrete(len(MOVES))

    name: Literal["beacon"] = "beacon"
    max_steps: PositiveInt = 60

    def has_episode_goals(self):
        return True

    def _describe_spaces(self, observation_space, action_space):
        return {
            "observation": "the sign of the beacon's offset, to the right and down",
            "action": "0 up, 1 down, 2 left, 3 right",
        }


class BeaconVectorEnv(BaseVectorEnv):
    settings_class = BeaconSettings

    def __init__(self, num_envs=1, **arguments):
        super().__init__(num_envs, **arguments)
        self.max_steps = self.settings.max_steps
        self._is_free = np.pad(self.plan.cells <= EXIT, 1).T  # [x, y], with a border of wall
        self._free_cells = np.argwhere(self._is_free)
        self._cells, self._beacons = np.zeros((2, num_envs, 2), np.int64)
        self._set_spaces(spaces.Box(-1, 1, (2,), np.float32))

    def _reset_episodes(self, mask, options):
        for index in np.flatnonzero(mask):
            for cells in (self._cells, self._beacons):
                fraction = sample_uniform(self._rng_states, index)
                cells[index] = self._free_cells[int(fraction * len(self._free_cells))]
        self._episodes["steps"][mask], self._outcomes[mask] = 0, RUNNING

    def _step_episodes(self, actions, rewards, shaping):
        is_running, next_cells = self._outcomes == RUNNING, self._cells + MOVES[actions]
        is_moving = is_running & self._is_free[tuple(next_cells.T)]
        shaping += np.abs(self._beacons - self._cells).sum(axis=1)
        self._cells[is_moving] = next_cells[is_moving]
        distances = np.abs(self._beacons - self._cells).sum(axis=1)
        shaping -= distances
        rewards[is_running] = self.settings.step_reward
        self._episodes["steps"] += is_running
        self._outcomes[is_running & (self._episodes["steps"] >= self.max_steps)] = TIMED_OUT
        self._outcomes[is_running & (distances == 0)] = SUCCEEDED

    def _get_observations(self):
        return np.sign(self._beacons - self._cells).astype(np.float32)

    def _get_info(self):
        return {"is_success": self._outcomes == SUCCEEDED}

    def get_poses(self):
        return self._cells - 0.5

    def get_targets(self, index):
        return self._beacons[index, None] - 0.5


wayout.register_task("beacon", BeaconSettings.env_id, "beacon_task:BeaconSettings")
