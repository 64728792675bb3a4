"""The read-only description of a task that agents are given in place of its env."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv

from wayout.common.errors import InputError
from wayout.envs.core.base_env import BaseVectorEnv
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.wrappers import WrapperStack
from wayout.envs.maps.floor_plan import FREE, VICTIM, FloorPlan


@dataclass(frozen=True, eq=False)
class TaskInfo:
    """What an agent may know before an episode. It holds no reference to the env."""

    observation_space: Space
    """The space of one env, after `wrappers`."""
    action_space: Space
    settings: PlanSettings | None = None
    """The task's settings without their `hidden_keys`; None for a user's env."""
    plan: FloorPlan | None = None
    """The plan at the task's cell size, without victim marks; None unless all episodes share it."""
    wrappers: tuple[str, ...] = ()
    """The names in `task.wrappers`."""
    observation_wrappers: tuple[str, ...] = ()
    """The subset of `wrappers` that changes the observation."""

    def get_settings[T: PlanSettings](self, settings_class: type[T]) -> T:
        """Returns `settings`, or raises InputError if they belong to another task."""
        if not isinstance(self.settings, settings_class):
            raise InputError(f"needs the task {settings_class.model_fields['name'].default}")
        return self.settings

    def get_plan(self) -> FloorPlan:
        """Returns `plan`, or raises InputError if there is none."""
        if self.plan is None:
            raise InputError("needs a task in which all episodes share one floor plan")
        return self.plan

    def check_observation_layout(self, reader: str) -> None:
        """Raises InputError if a wrapper changes the observation layout that `reader` parses."""
        if self.observation_wrappers:
            raise InputError(
                f"{reader} reads the task's own observation layout, which task.wrappers changes: "
                f"{', '.join(self.observation_wrappers)}"
            )


def get_task_info(envs: VectorEnv) -> TaskInfo:
    """Describes any vector env, wrapped or not. Every field of the result is a copy."""
    task_info = TaskInfo(*deepcopy((envs.single_observation_space, envs.single_action_space)))
    if isinstance(envs, WrapperStack):
        task_info = replace(
            task_info, wrappers=envs.names, observation_wrappers=envs.observation_wrappers
        )
    if not isinstance(task_envs := envs.unwrapped, BaseVectorEnv):
        return task_info
    settings, plan = task_envs.settings, None
    if len(task_envs.plans) == 1:
        cells = task_envs.plan.cells
        plan = replace(task_envs.plan, cells=np.where(cells == VICTIM, np.uint8(FREE), cells))
    public_settings = settings.model_copy(update=dict.fromkeys(settings.hidden_keys), deep=True)
    return replace(task_info, settings=public_settings, plan=plan)
