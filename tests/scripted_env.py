"""An env whose outcomes depend on its `behavior` argument and not on the actions."""

import gymnasium
import numpy as np
from gymnasium import spaces

MAX_EPISODE_STEPS = 10
# Success probability, steps to a success, and whether a failure is a death at the first step.
BEHAVIORS = {
    "lucky": (0.2, 2, True),
    "slow": (1.0, 8, False),
    "idle": (0.0, 1, False),
    "fast": (1.0, 5, False),
}


class ScriptedEnv(gymnasium.Env):
    """Each step costs 1, so an early death has a higher return than a success."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, behavior="slow"):
        self.success_probability, self.success_steps, self.failure_is_death = BEHAVIORS[behavior]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        self.will_succeed = self.np_random.random() < self.success_probability
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        is_success = bool(self.will_succeed and self.step_count == self.success_steps)
        died = bool(self.failure_is_death and not self.will_succeed)
        info = {"is_success": is_success, "died": died}
        return np.zeros(1, np.float32), -1.0, is_success or died, False, info


gymnasium.register("Scripted-v0", "scripted_env:ScriptedEnv", max_episode_steps=MAX_EPISODE_STEPS)
