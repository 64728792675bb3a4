"""Validates a task's wrappers by playing a few steps through each, before any work starts."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import (
    VectorActionWrapper,
    VectorEnv,
    VectorObservationWrapper,
    VectorWrapper,
)
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward

from wayout.common.errors import InputError, format_suggestion, prefix_errors
from wayout.common.imports import import_object
from wayout.envs.core.batches import Observations, StepResult, select_observations
from wayout.envs.core.wrappers import StepRecorder, WrapperSettings, WrapperStack

CHECK_ENV_COUNT = 2
CHECK_STEP_COUNT = 8


def check_wrappers(envs: VectorEnv, wrappers: Sequence[WrapperSettings]) -> list[str]:
    """Raises InputError for an unusable wrapper. Returns the names of the observation wrappers.

    `envs` is the unwrapped task, with `CHECK_ENV_COUNT` envs.
    """
    observation_wrappers = []
    for index, wrapper in enumerate(wrappers):
        with prefix_errors("wrappers"):
            wrapper_class = import_object(wrapper.name)
        with prefix_errors(f"wrappers: {wrapper.name}"):
            _check_class(wrapper_class)
            try:
                is_changed = _check_behavior(envs, wrappers[:index], wrapper)
            except InputError:
                raise
            except Exception as error:
                space = WrapperStack(envs, wrappers[:index]).single_observation_space
                raise InputError(
                    f"raised {type(error).__name__}: {error} (it wraps {CHECK_ENV_COUNT} envs with "
                    f"autoreset disabled, whose observations are {space!s:.200})"
                ) from error
        if is_changed or issubclass(wrapper_class, VectorObservationWrapper):
            observation_wrappers.append(wrapper.name)
    return observation_wrappers


def check_info_metrics(envs: VectorEnv, keys: Sequence[str]) -> None:
    """Raises InputError unless `envs`, a task that reports the same keys in each step, has them."""
    envs.reset(seed=0)
    info_keys = [key for key in envs.step(envs.action_space.sample())[4] if key[0] != "_"]
    for key in keys:
        if key not in info_keys:
            raise InputError(
                f"info_metrics: the task's info has no '{key}'; {format_suggestion(key, info_keys)}"
            )


def _check_class(wrapper_class: object) -> None:
    if not (isinstance(wrapper_class, type) and issubclass(wrapper_class, VectorWrapper)):
        raise InputError("is not a subclass of gymnasium.vector.VectorWrapper")
    if issubclass(wrapper_class, NormalizeObservation | NormalizeReward):
        raise InputError(
            "its running statistics would not be stored with the policy or in checkpoints; "
            "use a fixed scale, or algorithm.reward_scale"
        )


def _check_behavior(
    envs: VectorEnv, inner_wrappers: Sequence[WrapperSettings], wrapper: WrapperSettings
) -> bool:
    """Returns whether `wrapper` changed the observation space or any observation."""

    def play(resets_second_env: bool) -> tuple[list[Observations], bool, bool]:
        inner = StepRecorder(WrapperStack(envs, inner_wrappers))
        outer = wrapper.wrap(inner)
        return *_play_steps(outer, inner, resets_second_env), _has_generator(outer)

    trace, is_changed, is_random = play(False)
    # Only a deterministic trace can show that one env's reset has affected another env.
    is_random = is_random or not data_equivalence(trace, play(False)[0], exact=True)
    if not data_equivalence(trace, play(True)[0], exact=True) and not is_random:
        raise InputError(
            "resetting one env changed the results of another; reset() must reset only the "
            'envs in options["reset_mask"]'
        )
    return is_changed


def _has_generator(envs: VectorEnv) -> bool:
    """Whether any wrapper of `envs` has a random generator, which all its envs draw from."""
    generator_classes = (np.random.Generator, np.random.RandomState)
    return isinstance(envs, VectorWrapper) and (
        any(isinstance(value, generator_classes) for value in vars(envs).values())
        or _has_generator(envs.env)
    )


def _play_steps(
    outer: VectorWrapper, inner: StepRecorder, resets_second_env: bool
) -> tuple[list[Observations], bool]:
    """Returns the first env's step results, and whether `outer` changed any observation."""
    if (
        isinstance(outer, VectorActionWrapper)
        or outer.single_action_space != inner.single_action_space
    ):
        raise InputError("changes the actions; a wrapper may change observations, rewards and info")
    action_space, seeds = deepcopy(inner.action_space), list(range(CHECK_ENV_COUNT))
    action_space.seed(0)
    trace, mask = [], np.ones(CHECK_ENV_COUNT, bool)
    result: StepResult
    observations: Observations
    is_changed = outer.single_observation_space != inner.single_observation_space
    for _ in range(CHECK_STEP_COUNT):
        if mask.any():
            observations, _ = outer.reset(seed=seeds, options={"reset_mask": mask})
            is_changed |= _check_observations(outer, inner, observations)
        result = outer.step(action_space.sample())
        observations, rewards, terminated, truncated, info = result
        is_changed |= _check_observations(outer, inner, observations)
        flags = (terminated, truncated)
        if np.shape(rewards) != mask.shape or not np.isfinite(rewards).all():
            raise InputError(f"step() must return a finite reward for each env, got {rewards!r}")
        if any(np.shape(flag) != mask.shape or flag.dtype != bool for flag in flags):
            raise InputError(f"step() must return two boolean arrays of episode ends, got {flags}")
        if not isinstance(info, dict):
            raise InputError(f"step() must return its info as a dict, got a {type(info).__name__}")
        trace.append(deepcopy((select_observations(observations, 0), rewards[0])))
        mask = terminated | truncated | inner.has_ended | [False, resets_second_env]
    return trace, is_changed


def _check_observations(
    outer: VectorWrapper, inner: StepRecorder, observations: Observations
) -> bool:
    """Returns whether `observations`, the output of `outer`, differ from those of `inner`."""
    space = outer.single_observation_space
    if space == inner.single_observation_space and data_equivalence(
        observations, inner.observations, exact=True
    ):
        return False
    if not space.contains(observation := select_observations(observations, 1)):
        raise InputError(
            f"the observation {observation!r:.200} is not in its single_observation_space, "
            f"{space!s:.200}; set that attribute, and return its dtype"
        )
    return True
