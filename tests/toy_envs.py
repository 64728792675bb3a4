"""Minimal user envs, which specs name as `toy_envs:Id`."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Guess(gymnasium.Env):
    """The rewarded action equals the observation.

    After `fault_step` steps, `fault` makes it "raise" or return a "nan" reward. Each step sleeps
    for `step_delay` seconds. It creates a file named PID-NODE in `pid_directory`.
    """

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(
        self, fault=None, fault_step=0, step_delay=0.0, reward_scale=1.0, pid_directory=None
    ):
        self.fault, self.fault_step, self.step_delay, self.reward_scale, self.step_count = (
            fault,
            fault_step,
            step_delay,
            reward_scale,
            0,
        )
        if pid_directory:
            Path(pid_directory, f"{os.getpid()}-{os.getenv('TEST_NODE')}").touch()

    def _sample_observation(self):
        self.correct_action = int(self.np_random.integers(2))
        return np.array([self.correct_action], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._sample_observation(), {}

    def step(self, action):
        self.step_count += 1
        time.sleep(self.step_delay)
        reward = self.reward_scale * float(action == self.correct_action)
        if self.step_count > self.fault_step and self.fault == "raise":
            raise ZeroDivisionError("the simulator broke")
        if self.step_count > self.fault_step and self.fault == "nan":
            reward = np.nan
        return self._sample_observation(), reward, False, False, {}


class Steady(gymnasium.Env):
    """The reward is always 1. If `terminates`, each episode terminates at its first step."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)

    def __init__(self, terminates, continuous):
        self.terminates = terminates
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, self.terminates, False, {}


gymnasium.register("Guess-v0", "toy_envs:Guess", max_episode_steps=5)
gymnasium.register("Steady-v0", "toy_envs:Steady", max_episode_steps=1)


def make_guess_spec(steps=600, **arguments):
    """Returns a DQN spec that converges in a few hundred steps and checkpoints at each report."""
    return {
        "name": "guess",
        "task": {"name": "toy_envs:Guess-v0", "arguments": arguments},
        "algorithm": {
            "name": "dqn",
            "hidden": [16],
            "lr": 0.01,
            "gamma": 0.5,
            "batch_size": 16,
            "rollout_steps": 25,
            "steps_per_update": 2,
            "learning_starts": 50,
            "replay_size": 1000,
        },
        "stop": {"steps": steps},
        "evaluation": {"every_steps": 200, "episodes": 4, "final_episodes": 10},
        "resources": {"runners": 0},
        "checkpoint": {"every_seconds": 0},
    }
