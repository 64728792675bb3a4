"""A stateful layer between a task and the networks of DQN or DDPG."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from wayout.envs.core.config import TaskSettings
from wayout.envs.core.task_info import TaskInfo


class ObservationActionWrapper:
    """Computes a network's inputs from the episode so far, and maps its outputs to actions.

    A subclass is built as `Name(settings, observation_space, task_model)`. The task model is its
    prior knowledge of the task, which is stored with the policy; by default it is None.
    """

    space: spaces.Box
    """The space of the transformed observations."""
    inputs_description = "its observations"
    adapts_to_observation_space = False
    """Whether it reads the observations of every task that `transfer_task_model` accepts."""

    @classmethod
    def check_task(cls, task_info: TaskInfo) -> None:
        """Raises `InputError` if the wrapper does not support the task."""

    @classmethod
    def build_task_model(cls, task_info: TaskInfo) -> object:
        """Returns the task model for training on a task that `check_task` accepts."""
        return None

    def transfer_task_model(self, task_info: TaskInfo) -> object:
        """Returns the task model with which a trained policy plays the task of `task_info`."""
        return None

    def serialize_task_model(self) -> dict[str, Any]:
        """Returns arrays and JSON values, which are added to the policy's state."""
        return {}

    @classmethod
    def deserialize_task_model(cls, policy_state: dict[str, Any]) -> object:
        return None

    def get_onboard_settings(self, task: TaskSettings) -> dict[str, Any] | None:
        """Returns the settings of an `OnboardExport`, or None if it cannot run on a robot."""
        return None

    def check_observation(self, observation: np.ndarray) -> None:
        """With `adapts_to_observation_space`, raises ValueError for a malformed observation."""
        raise NotImplementedError

    def reset(self, env_indices: np.ndarray) -> None:
        """Starts a new episode in each of `env_indices`."""
        raise NotImplementedError

    def transform_observations(
        self, observations: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        """Adds one observation to each episode's state, and returns a batch of `space`."""
        raise NotImplementedError

    def filter_actions(self, actions: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        """Maps the network's actions for the last transformed observations to the task's."""
        raise NotImplementedError


class WrappedVectorEnv:
    """Applies a wrapper to a runner's envs. Replaying an episode restores the wrapper's state."""

    def __init__(self, envs: VectorEnv, wrapper: ObservationActionWrapper) -> None:
        self._envs, self._wrapper = envs, wrapper
        self.num_envs, self.close = envs.num_envs, envs.close
        self._env_indices = np.arange(envs.num_envs)
        self._observations = np.zeros((envs.num_envs, *wrapper.space.shape), np.float32)

    def reset(self, *, seed: Any, options: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        indices = self._env_indices[options["reset_mask"]]
        raw, info = self._envs.reset(seed=seed, options=options)
        self._wrapper.reset(indices)
        self._observations[indices] = self._wrapper.transform_observations(raw[indices], indices)
        return self._observations, info

    def step(self, actions: np.ndarray) -> tuple:
        raw, *outcome = self._envs.step(self._wrapper.filter_actions(actions, self._env_indices))
        self._observations[:] = self._wrapper.transform_observations(raw, self._env_indices)
        return self._observations, *outcome
