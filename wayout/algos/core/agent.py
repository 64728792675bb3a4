"""The interface shared by trained policies, baselines and users' agents."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.core.space_trees import (
    KeyPath,
    format_key,
    format_observation_name,
    get_subspaces,
)

if TYPE_CHECKING:
    from wayout.envs.core.task_info import TaskInfo

FIRST_ENV_INDEX = np.zeros(1, np.int64)

type StateBatch = np.ndarray | list[np.ndarray]
"""Privileged state, with one item per env."""


class Agent:
    """Maps a task's observations to actions. It never has access to the env.

    An agent can play a batch of episodes. It keeps any memory of an episode under the index of
    the env that runs it.
    """

    inputs_description: str
    """What the agent is given, for the `knows` column of a comparison."""
    ignored_keys: Collection[str] = ()
    """The observation keys that the agent does not read."""
    accepts_infinity = False
    """Whether `act_batch` handles non-finite values, so that `act` need not reject them."""
    max_env_count = sys.maxsize
    """A limit on the episodes that it should play at once."""
    bypasses_observation_wrappers: ClassVar[bool] = False
    """Whether it gets the task's own observations, and not those of `task.wrappers`."""
    privileged_episode_state: ClassVar[tuple[str, ...]] = ()
    """Names of hidden env state that the evaluator passes once, after `reset_envs`."""
    privileged_step_state: ClassVar[tuple[str, ...]] = ()
    """Names of hidden env state that the evaluator passes before each `act_batch`."""
    plot_functions: ClassVar[tuple[str, ...]] = ()
    """The plots of this agent in an evaluation report, each as `module:function`."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    @property
    def is_memoryless(self) -> bool:
        """True if the action is a deterministic function of the current observation alone."""
        return False

    def set_task_info(self, task_info: TaskInfo) -> None:
        """Adapts the agent to the task that it plays next. Raises `InputError` if it cannot."""

    def set_privileged_state(self, name: str, values: StateBatch, env_indices: np.ndarray) -> None:
        """Receives a copy of state that the agent declares, with one item per env index."""
        raise NotImplementedError

    def reset(self) -> None:
        """Starts a new episode for `act`."""
        self.reset_envs(FIRST_ENV_INDEX)

    def reset_envs(self, env_indices: np.ndarray) -> None:
        """Starts a new episode in each of `env_indices`."""

    def act_batch(self, observations: Any, env_indices: np.ndarray) -> np.ndarray:
        """Returns one action per env. The first axis of `observations` matches `env_indices`."""
        raise NotImplementedError

    def act(self, observation: Any) -> Any:
        """Returns the action for one observation. Raises `ValueError` if it is malformed."""
        action = self.act_batch(self._make_single_batch(observation), FIRST_ENV_INDEX)[0]
        return int(action) if isinstance(self.action_space, spaces.Discrete) else action

    def _make_single_batch(self, observation: Any) -> Any:
        return self._validate_and_batch(self.observation_space, observation, ())

    def _validate_and_batch(self, space: Space, value: Any, path: KeyPath) -> Any:
        """Returns the part of an observation at `path` as a batch of one; None if it is ignored."""
        if path and format_key(path) in self.ignored_keys:
            return None
        if isinstance(space, spaces.Box):
            values = np.asarray(value, space.dtype)
            if values.shape != space.shape:
                raise ValueError(
                    f"{_format_name(path)}'s shape is {values.shape}, not {space.shape}"
                )
            if not (self.accepts_infinity or np.isfinite(values).all()):
                raise ValueError(f"{_format_name(path)} has values that are not finite")
            return values[None]
        if isinstance(space, spaces.Discrete):
            values = np.asarray(value)
            if values.shape == (space.n,) and np.count_nonzero(values) == 1 == values.max():
                return np.flatnonzero(values) + int(space.start)
            if values.shape or not (values % 1 == 0 and 0 <= values - space.start < space.n):
                raise ValueError(
                    f"{_format_name(path)} is neither in {space} nor one-hot of that size"
                )
            return values.astype(np.int64)[None]
        if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
            values = np.asarray(value).astype(space.dtype)
            if not (space.contains(values) and np.array_equal(values, value)):
                raise ValueError(f"{_format_name(path)} is not in {space}")
            return values[None]
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            return np.fromiter([value], object)
        parts: dict[Any, Any] = {}
        for key, subspace in get_subspaces(space).items():
            try:
                part = None if format_key((*path, key)) in self.ignored_keys else value[key]
            except KeyError, IndexError, TypeError:
                raise ValueError(f"{_format_name((*path, key))} is missing") from None
            parts[key] = self._validate_and_batch(subspace, part, (*path, key))
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())


def _format_name(path: KeyPath) -> str:
    return format_observation_name(path) if path else "the observation"
