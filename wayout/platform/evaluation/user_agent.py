"""Users' own agents: a class named as `module:Name`, an ONNX file, or a Python class or object."""

import copy
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError, prefix_errors
from wayout.common.imports import import_object, is_import_path
from wayout.envs.core.batches import Observations, select_observations
from wayout.envs.core.task_info import TaskInfo
from wayout.platform.evaluation.action_validation import validate_action
from wayout.platform.evaluation.onnx_agent import OnnxAgent

# Instances act one after another, so more of them would save little time and may be large.
MAX_INSTANCE_COUNT = 16


class SingleEnvAgent(Protocol):
    """The interface of a user's agent."""

    def reset(self) -> object:
        """Called before each episode."""

    def act(self, observation: Any) -> Any:
        """Returns an element of the action space."""


type AgentFactory = Callable[[Space, Space], SingleEnvAgent]
type AgentSource = str | os.PathLike[str] | AgentFactory | SingleEnvAgent


def get_agent_name(source: AgentSource) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return getattr(source, "__name__", type(source).__name__)


def is_user_agent(source: AgentSource) -> bool:
    """Returns false for a baseline's name, and for the location of a stored policy."""
    if not isinstance(source, str | os.PathLike):
        return True
    if _is_onnx_path(source):
        return not Path(source).is_dir()
    return is_import_path(source) and not Path(source).exists()


def _is_onnx_path(source: str | os.PathLike[str]) -> bool:
    return Path(source).suffix.lower() == ".onnx"


def _is_factory(source: object) -> bool:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "act"))


def make_user_agent(source: AgentSource, name: str, task_info: TaskInfo) -> Agent:
    """Builds the agent for a `source` that `is_user_agent` accepts."""
    if isinstance(source, str | os.PathLike):
        if _is_onnx_path(source):
            return OnnxAgent(name, task_info.observation_space, task_info.action_space)
        if not _is_factory(source := import_object(name)):
            raise InputError(f"{name}: must be a class, not a {type(source).__name__}")
    if isinstance(source, Agent):  # from `load_policy`; the caller's object keeps its own task
        return copy.copy(source)
    return UserAgent(source, name, task_info)


class UserAgent(Agent):
    """Adapts a user's single-env agent to the batched interface.

    A class, or another factory, is instantiated once per env, because instances may have memory.
    An object is not copied, so it plays one episode at a time.
    """

    inputs_description = "its observations"

    def __init__(self, source: Any, name: str, task_info: TaskInfo) -> None:
        super().__init__(task_info.observation_space, task_info.action_space)
        self._source, self._name = source, name
        self.max_env_count = MAX_INSTANCE_COUNT if _is_factory(source) else 1
        self._visible_space = self.observation_space
        # The evaluator's maze reports a cell index, where `gymnasium.make` gives a one-hot vector.
        settings = task_info.settings
        self._one_hot_size = 0
        if settings and settings.exports_one_hot(self.observation_space):
            self._one_hot_size = spaces.flatdim(self.observation_space)
            self._visible_space = spaces.Box(0, 1, (self._one_hot_size,), np.float32)
        self._instances = [self._create_instance(0)]

    def _create_instance(self, env_index: int) -> SingleEnvAgent:
        instance = self._source
        with prefix_errors(self._name):
            if _is_factory(instance):
                _check_signature(instance, "", "observation_space", "action_space")
                own_spaces = copy.deepcopy((self._visible_space, self.action_space))
                own_spaces[1].seed(env_index)  # copies would otherwise sample the same actions
                instance = instance(*own_spaces)
            elif env_index:
                raise InputError("an object plays one episode at a time; pass its class instead")
            _check_signature(getattr(instance, "reset", None), "reset")
            _check_signature(getattr(instance, "act", None), "act", "observation")
        return instance

    def reset_envs(self, env_indices: np.ndarray) -> None:
        for env_index in env_indices.tolist():
            while len(self._instances) <= env_index:
                self._instances.append(self._create_instance(len(self._instances)))
            self._instances[env_index].reset()

    def act_batch(self, observations: Observations, env_indices: np.ndarray) -> np.ndarray:
        actions = []
        for row, env_index in enumerate(env_indices.tolist()):
            observation = select_observations(observations, row)
            if self._one_hot_size:
                observation = np.eye(1, self._one_hot_size, observation, np.float32)[0]
            try:
                action = self._instances[env_index].act(copy.deepcopy(observation))
            except Exception as error:
                error.add_note(f"Raised by act() of the agent {self._name}.")
                raise
            actions.append(validate_action(action, self.action_space, self._name))
        return np.array(actions)


def _check_signature(function: Any, name: str, *parameters: str) -> None:
    """Raises `InputError` unless `function` can be called with `parameters` positionally."""
    expected = f"{name or 'Name'}({', '.join(parameters)})"
    if not callable(function):
        raise InputError(f"an agent needs the method {expected}")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        raise InputError(f"must be callable as {expected}: {error}") from None
    except ValueError:  # an extension type may have no signature
        pass
