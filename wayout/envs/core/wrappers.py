"""`task.wrappers` and `task.info_metrics`: a user's Gymnasium vector wrappers around a task."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from pydantic import Field, JsonValue, model_serializer, model_validator

from wayout.common.config import Settings
from wayout.common.errors import InputError
from wayout.common.imports import ImportPath, import_object
from wayout.common.notices import log_once
from wayout.envs.core.batches import Observations, ResetResult, StepResult, copy_observations


class WrapperSettings(Settings):
    """One entry of `task.wrappers`. Without arguments, it may be written as its name alone."""

    name: ImportPath
    """A subclass of `gymnasium.vector.VectorWrapper`, as `module:Name`."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """The keyword arguments with which it is built, as `Name(envs, **arguments)`."""

    @model_validator(mode="before")
    @classmethod
    def _parse_name(cls, values: object) -> object:
        return {"name": values} if isinstance(values, str) else values

    @model_serializer
    def _serialize(self) -> JsonValue:
        return {"name": self.name, "arguments": self.arguments} if self.arguments else self.name

    def wrap(self, envs: VectorEnv) -> VectorWrapper:
        return import_object(self.name)(envs, **deepcopy(self.arguments))


class StepRecorder(VectorWrapper):
    """Keeps the latest observations and episode ends, which an outer wrapper may overwrite."""

    observations: Observations
    has_ended: np.ndarray

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        # SyncVectorEnv removes `reset_mask` from `options`, which an outer wrapper may still read.
        observations, info = self.env.reset(seed=seed, options=dict(options or {}))
        self.observations = deepcopy(observations)
        return observations, info

    def step(self, actions: Any) -> StepResult:
        result = self.env.step(actions)
        self.observations, self.has_ended = deepcopy(result[0]), result[2] | result[3]
        return result


class WrapperStack(VectorWrapper):
    """A task inside its wrappers, with the guarantees that rollouts and evaluations rely on.

    Wrappers always get `options["reset_mask"]`. A masked reset leaves the observations of the other
    envs unchanged, and an episode that the task has ended stays ended. `info["info_metrics"]` maps
    `info/KEY` to the last value that each env's episode reported for `KEY`, or NaN.
    """

    def __init__(
        self,
        envs: VectorEnv,
        wrappers: Sequence[WrapperSettings],
        observation_wrappers: Sequence[str] = (),
        info_metrics: Sequence[str] = (),
    ) -> None:
        self.recorder = envs = StepRecorder(envs)
        for wrapper in wrappers:
            envs = wrapper.wrap(envs)
        super().__init__(envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.names = tuple(wrapper.name for wrapper in wrappers)
        self.observation_wrappers = tuple(observation_wrappers)
        self._observations: Observations = None
        self._metrics = {key: np.full(self.num_envs, np.nan) for key in info_metrics}
        self._unreported_keys = set(info_metrics)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        options = {"reset_mask": np.ones(self.num_envs, bool)} | (options or {})
        mask = options["reset_mask"]
        observations, info = self.env.reset(seed=seed, options=options)
        observations = deepcopy(observations)
        if self._observations is not None:
            copy_observations(self._observations, observations, ~mask)
        self._observations = observations
        for values in self._metrics.values():
            values[mask] = np.nan
        return observations, info

    def step(self, actions: Any) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._observations = deepcopy(observations)  # a wrapper may reuse its output buffer
        truncated = truncated | (self.recorder.has_ended & ~terminated)
        if self._metrics:
            info = info | {"info_metrics": self._update_metrics(info, terminated | truncated)}
        return self._observations, np.array(rewards, float), terminated, truncated, info

    def _update_metrics(self, info: dict[str, Any], has_ended: np.ndarray) -> dict[str, np.ndarray]:
        for key in self._metrics.keys() & info.keys():
            values = np.asarray(info[key])
            if values.shape != (self.num_envs,) or values.dtype.kind not in "biuf":
                raise InputError(
                    f"info_metrics: info['{key}'] must have one number for each env, but it has "
                    f"the shape {values.shape} and the dtype {values.dtype}"
                )
            np.copyto(self._metrics[key], values, where=info.get(f"_{key}", True))
            self._unreported_keys.discard(key)
        if self._unreported_keys and has_ended.any():
            keys = ", ".join(sorted(self._unreported_keys))
            log_once(f"task.info_metrics: an episode ended with no number in its info for {keys}.")
            self._unreported_keys.clear()
        return {f"info/{key}": values.copy() for key, values in self._metrics.items()}


class _TaskObservationView(VectorWrapper):
    def __init__(self, stack: WrapperStack) -> None:
        super().__init__(stack)
        self._recorder = stack.recorder
        self.single_observation_space = stack.recorder.single_observation_space
        self.observation_space = stack.recorder.observation_space

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        _, info = self.env.reset(seed=seed, options=options)
        return self._recorder.observations, info

    def step(self, actions: Any) -> StepResult:
        _, rewards, terminated, truncated, info = self.env.step(actions)
        return self._recorder.observations, rewards, terminated, truncated, info


def unwrap_observations(envs: VectorEnv) -> VectorEnv:
    """Returns a view of `envs` with the task's own observations, and the wrappers' rewards."""
    return _TaskObservationView(envs) if isinstance(envs, WrapperStack) else envs
