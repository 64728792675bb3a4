"""Two vector wrappers for the evacuation task. Run `wayout train spec.yaml` in this directory.

Every array has one row per env. Envs are reset individually, so a wrapper with state must reset
only the rows that `options["reset_mask"]` selects.
"""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper


class ClearancePenalty(VectorWrapper):
    """Subtracts `penalty` from each step that ends within `min_clearance` metres of a wall."""

    def __init__(self, env, min_clearance=0.3, penalty=1.0):
        super().__init__(env)
        self.min_clearance, self.penalty = min_clearance, penalty
        self.ray_range = env.unwrapped.settings.ray_range
        self.close_step_counts = np.zeros(env.num_envs)

    def reset(self, *, seed=None, options=None):
        self.close_step_counts[options["reset_mask"]] = 0
        return super().reset(seed=seed, options=options)

    def step(self, actions):
        observations, rewards, terminated, truncated, info = super().step(actions)
        # Each ray has three readings, of which the first is the distance to a wall / ray_range.
        is_close = observations[:, ::3].min(axis=1) * self.ray_range < self.min_clearance
        self.close_step_counts += is_close
        info["close_steps"] = self.close_step_counts.copy()
        return observations, rewards - self.penalty * is_close, terminated, truncated, info


class AppendLastAction(VectorWrapper):
    """Appends the previous action to the observation, rescaled from [-1, 1] to [0, 1]."""

    def __init__(self, env):
        super().__init__(env)
        size = env.single_observation_space.shape[0] + env.single_action_space.shape[0]
        self.single_observation_space = spaces.Box(0, 1, (size,), np.float32)
        self.last_actions = np.zeros(env.action_space.shape, np.float32)

    def reset(self, *, seed=None, options=None):
        self.last_actions[options["reset_mask"]] = 0
        observations, info = super().reset(seed=seed, options=options)
        return self._append_actions(observations), info

    def step(self, actions):
        self.last_actions[:] = actions
        observations, *results = super().step(actions)
        return self._append_actions(observations), *results

    def _append_actions(self, observations):
        return np.hstack([observations, (self.last_actions + 1) / 2])
