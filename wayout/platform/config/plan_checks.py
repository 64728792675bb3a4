"""Checks that a task's goal is reachable on its plan and within its step limit."""

import math
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.plan_config import GEOMETRY_KEYS, PlanSettings
from wayout.envs.maps.reachability import Reachability

if TYPE_CHECKING:
    from wayout.envs.core.base_env import BaseVectorEnv

# A suggested `max_steps` is this multiple of the longest of the shortest paths.
STEP_LIMIT_FACTOR = 2


def compute_plan_metrics(task: TaskSettings) -> dict[str, float]:
    reachability = task.compute_map_reachability()
    return {"unreachable_fraction": reachability.unreachable_fraction} if reachability else {}


def check_reachability(task: PlanSettings) -> None:
    """Raises if a marked start, or too much of the free area, cannot reach an exit."""
    plans = task.read_maps()
    if task.has_map_directory() or not plans:
        return
    (plan,) = plans.values()
    with prefix_errors(task.map or "task"):
        if plan.is_version_1 and plan.origin and task.cell_size is None:
            stored_size = task.fit_plan(plan).cell_size
            if (size := task.fit_plan(replace(plan, is_version_1=False)).cell_size) != stored_size:
                raise InputError(
                    f"the run that stored this plan used default cells of {stored_size:g} m, "
                    f"which close a path that the map leaves open; set task.cell_size={size:g}"
                )
        reachability = task.compute_reachability(plan)
        if reachability and (problem := task.describe_unreachable_area(plan, reachability)):
            raise InputError(problem + _draw_unreachable_area(reachability))


def _draw_unreachable_area(reachability: Reachability) -> str:
    """Writes a plot to a temporary directory, and returns the sentence that names it."""
    from wayout.envs.core.plotting import draw_reachability

    try:
        path = Path(tempfile.mkdtemp(prefix="wayout-"), "unreachable.png")
        draw_reachability(reachability, path)
    except OSError as error:
        return f" The plot of the area could not be written: {error}"
    return f" The area is shown in {path}"


def check_step_limit(envs: BaseVectorEnv) -> None:
    """Raises if even a shortest path exceeds `max_steps` in most episodes."""
    step_counts = envs.compute_required_steps()
    max_steps = getattr(envs.settings, "max_steps", None)
    if not len(step_counts) or max_steps is None:
        return
    # A sampled fraction must exceed one half by two standard errors.
    margin = 1 / math.sqrt(len(step_counts)) if envs.samples_required_steps else 0.0
    if (fraction := np.mean(step_counts > max_steps)) > 0.5 + margin:
        suggested = STEP_LIMIT_FACTOR * step_counts.max()
        digit_count = max(int(math.log10(suggested)) - 1, 0)
        suggested = math.ceil(suggested / 10**digit_count) * 10**digit_count
        raise InputError(
            f"task.max_steps: {max_steps:,} steps cannot reach the goal from {fraction:.0%} of "
            f"the starts, where shortest paths take up to {step_counts.max():,.0f} steps; "
            f"set task.max_steps={suggested}"
        )


def is_trained_task(task: PlanSettings, trained_tasks: Iterable[TaskSettings]) -> bool:
    """Whether a stored policy trained with the plan, geometry and step limit of `task`."""

    def get_identity(settings: PlanSettings) -> tuple[object, ...]:
        plans = [
            (plan.compute_fingerprint(), plan.is_version_1)
            for plan in settings.read_maps().values()
        ]
        return settings.model_dump(include=GEOMETRY_KEYS.union(settings.step_limit_keys)), plans

    return any(
        isinstance(trained, PlanSettings) and get_identity(trained) == get_identity(task)
        for trained in trained_tasks
    )


def with_trained_grid[T: PlanSettings](task: T, trained_tasks: Iterable[TaskSettings]) -> T:
    """Pins an unset `cell_size` to that of a policy whose inputs are the cells of the same map."""
    if task.cell_size or not task.binds_policy_to_grid():
        return task
    if (plan := task.read_map()).origin is None:
        return task
    for trained in trained_tasks:
        if isinstance(trained, PlanSettings) and trained.variant == task.variant:
            trained_plan = trained.read_map()
            if trained_plan.compute_fingerprint() == plan.compute_fingerprint():
                cell_size = trained.fit_plan(trained_plan).cell_size
                return task.model_copy(update={"cell_size": cell_size})
    return task
