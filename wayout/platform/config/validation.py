"""Checks of a spec that run before any work starts."""

import os
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, cast

import psutil
from gymnasium import Space
from gymnasium.vector import VectorEnv

from wayout.algos.registry import check_action_support
from wayout.algos.rllib.ray_logging import silence_ray
from wayout.common.errors import InputError, prefix_errors
from wayout.common.imports import check_imports_allowed
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.factory import make_vector_env
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.task_info import TaskInfo, get_task_info
from wayout.platform.config.plan_checks import check_reachability, check_step_limit
from wayout.platform.config.spec import Spec

if TYPE_CHECKING:
    from wayout.envs.core.base_env import BaseVectorEnv


def get_local_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def build_env(task: TaskSettings) -> VectorEnv:
    """Returns a vector env of size 1. Errors in the plan are raised before Numba's slow import."""
    if isinstance(task, PlanSettings):
        plans, (env_id, arguments) = task.read_maps(), task.get_env_arguments()
        task.hash_test_file()  # raises if the file is invalid
        with prefix_errors(task.map if task.map and not task.get_test_file() else "task"):
            task.fit_plans(plans)
            if task.has_map_directory():  # reports errors in the test split before training
                make_vector_env(env_id, arguments | {"map": plans}, 1)
            return make_vector_env(env_id, arguments, 1)
    try:
        with prefix_errors("task"):
            return make_vector_env(*task.get_env_arguments(), 1)
    except TypeError as error:
        raise InputError(f"task.arguments: {error}") from None


def build_checked_task(task: TaskSettings) -> VectorEnv:
    """As `build_env`, but refuses a plan or step limit that would make scores misleading."""
    if not isinstance(task, PlanSettings):
        return build_env(task)
    check_reachability(task)
    envs = build_env(task)
    check_step_limit(cast("BaseVectorEnv", envs.unwrapped))
    return envs


def validate_spec(
    spec: Spec, source: str, runs_locally: bool = True, is_resumed: bool = False
) -> None:
    """Checks that the task can be built, and that the algorithm supports it and fits in memory.

    With `is_resumed`, the task is accepted as it was stored. `source` prefixes error messages.
    """
    if not (runs_locally or isinstance(spec.task, PlanSettings)):
        return  # the env may be installed only where it will run
    if isinstance(spec.task, PlanSettings):
        with prefix_errors(f"{source}: algorithm"):
            check_action_support(spec.algorithm, spec.task.action_space)
    build_task = build_env if is_resumed else build_checked_task
    test_space = None
    if spec.task.test_source_keys:  # other tasks build the same episodes in every split
        with closing(build_task(spec.task.for_split("test"))) as test_envs:
            test_space = test_envs.single_observation_space
    envs = build_task(spec.task)
    task_info = get_task_info(envs)
    envs.close()
    with prefix_errors(f"{source}: algorithm"):
        check_action_support(spec.algorithm, task_info.action_space)
        with silence_ray() if spec.algorithm.needs_ray else nullcontext():
            spec.algorithm.check_observations(task_info.observation_space)
        spec.algorithm.check_task(task_info)
        if test_space is not None and spec.task.has_variable_observation_size:
            _check_test_observations(spec, task_info, test_space)
        required_bytes = spec.algorithm.estimate_memory_bytes(task_info)
        if required_bytes > (total_bytes := psutil.virtual_memory().total) and runs_locally:
            raise InputError(
                f"replay_size needs {required_bytes / 1e9:,.1f} GB, "
                f"and there are {total_bytes / 1e9:,.1f} GB"
            )


def _check_test_observations(spec: Spec, task_info: TaskInfo, test_space: Space) -> None:
    """Raises InputError if the trained policy could not play the test episodes."""
    if (space := task_info.observation_space) == test_space:
        return
    wrapper = spec.algorithm.make_wrapper(space, spec.algorithm.build_task_model(task_info))
    if not (wrapper and wrapper.adapts_to_observation_space):
        raise InputError(
            f"its policy would read observations of the shape {space.shape}, and those of test "
            f"episodes have the shape {test_space.shape}; "
            + spec.task.describe_fixed_observation_size()
        )


def check_stored_code_trusted(specs: list[Spec], source: str, trust_pickles: bool) -> None:
    """Raises InputError if resuming `specs` would run stored code that the user did not allow."""
    check_imports_allowed({name for spec in specs for name in spec.get_user_modules()}, source)
    if not trust_pickles and any(spec.algorithm.stores_pickles for spec in specs):
        raise InputError(
            "stock RLlib's checkpoints are pickles, which run code when they are read; "
            "if you trust this directory, add --trust-pickles"
        )


def check_cpus(required_cpus: float, available_cpus: float, source: str) -> None:
    if required_cpus > available_cpus:
        raise InputError(
            f"{source}: resources.runners: needs {required_cpus:g} CPUs, "
            f"and there are {available_cpus:g}; lower it, or resources.cpus_per_runner"
        )
