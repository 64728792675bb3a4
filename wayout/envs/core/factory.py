"""Builds a vector env with autoreset disabled from any Gymnasium id."""

import importlib
from collections.abc import Callable, Mapping
from contextlib import closing
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from wayout.common.errors import InputError
from wayout.envs.core.batches import Observations, ResetResult, StepResult
from wayout.envs.core.wrapper_checks import CHECK_ENV_COUNT, check_info_metrics, check_wrappers
from wayout.envs.core.wrappers import WrapperSettings, WrapperStack

# Without a limit, a policy that never finishes would hang its evaluation.
FALLBACK_MAX_STEPS = 10_000
WRAPPERS_KEY, INFO_METRICS_KEY = "task_wrappers", "task_info_metrics"
# The registry passes this argument to the entry points of every task.
SETTINGS_CLASS_KEY = "task_settings_class"


def find_env_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        return gymnasium.spec(name)
    except (ImportError, gymnasium.error.Error) as error:
        raise InputError(f"no task or Gymnasium id '{env_id}': {error}") from None


def make_vector_env(env: str | EnvSpec, arguments: Mapping[str, Any], count: int) -> VectorEnv:
    """Builds `count` envs with autoreset disabled, from the result of `get_env_arguments`.

    The arguments `task_wrappers` and `task_info_metrics` are `task.wrappers` and
    `task.info_metrics`; with either, the result is a `WrapperStack`. All others go to the env.
    """
    spec, arguments = find_env_spec(env) if isinstance(env, str) else env, dict(arguments)
    wrappers = [WrapperSettings.parse(each, "wrappers") for each in arguments.pop(WRAPPERS_KEY, ())]
    info_metrics = arguments.pop(INFO_METRICS_KEY, ())
    if not (wrappers or info_metrics):
        return _make_unwrapped(spec, arguments, count)
    with closing(_make_unwrapped(spec, arguments, CHECK_ENV_COUNT)) as check_envs:
        observation_wrappers = check_wrappers(check_envs, wrappers)
        if not (wrappers or isinstance(check_envs, GymnasiumVectorEnv)):
            check_info_metrics(check_envs, info_metrics)
    envs = _make_unwrapped(spec, arguments, count)
    return WrapperStack(envs, wrappers, observation_wrappers, info_metrics)


def _make_unwrapped(spec: EnvSpec, arguments: dict[str, Any], count: int) -> VectorEnv:
    if SETTINGS_CLASS_KEY in spec.kwargs:
        return gymnasium.make_vec(spec, count, autoreset_mode="Disabled", **arguments)
    arguments = {"max_episode_steps": spec.max_episode_steps or FALLBACK_MAX_STEPS, **arguments}
    return GymnasiumVectorEnv(
        lambda: gymnasium.make(spec, disable_env_checker=True, **arguments), count
    )


class GymnasiumVectorEnv(SyncVectorEnv):
    """Copies of a user's env.

    Every leaf of a batched observation is an array, of objects for a space such as `Text`. The
    batched info holds the numeric scalars as floats, each with Gymnasium's `_key` mask.
    """

    def __init__(self, make_env: Callable[[], gymnasium.Env], env_count: int) -> None:
        first_env = make_env()

        def make_copy() -> gymnasium.Env:
            env = make_env()
            # Gymnasium asserts that the spaces are equal, and a custom space may lack `__eq__`.
            env.observation_space = first_env.observation_space
            return env

        super().__init__(
            [lambda: first_env, *[make_copy] * (env_count - 1)],
            autoreset_mode=AutoresetMode.DISABLED,
        )

    def reset(self, **arguments: Any) -> ResetResult:
        return self._convert_result(super().reset(**arguments))

    def step(self, actions: Any) -> StepResult:
        return self._convert_result(super().step(actions))

    def _convert_result(self, result: tuple[Any, ...]) -> Any:
        return _convert_to_arrays(self.single_observation_space, result[0]), *result[1:]

    def _add_info(
        self, vector_infos: dict[str, Any], env_info: dict[str, Any], env_num: int
    ) -> dict[str, Any]:
        # Gymnasium takes each key's dtype from the first env that reports it: it would truncate
        # a later float to an int, and store np.bool_ in an object array padded with None.
        scalars = {}
        for key, value in env_info.items():
            if isinstance(value, np.ndarray | np.bool_) and value.size == 1:
                value = value.item()
            if isinstance(value, Real):
                scalars[key] = float(value)
        return super()._add_info(vector_infos, scalars, env_num)


def _convert_to_arrays(space: Space, batch: Observations) -> Observations:
    """Gymnasium batches the values of a space that has no array form as a tuple."""
    if isinstance(batch, np.ndarray):
        return batch
    if isinstance(space, spaces.Dict):
        return {key: _convert_to_arrays(part, batch[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_convert_to_arrays, space, batch, strict=True))
    return np.fromiter(batch, object, len(batch))
