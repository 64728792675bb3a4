"""The tasks that a spec can name, and their Gymnasium ids. Importing it imports no task."""

import pkgutil
from typing import TYPE_CHECKING

import gymnasium

if TYPE_CHECKING:
    from wayout.envs.core.config import TaskSettings

TASKS: dict[str, str] = {}
"""The settings class of each task, as `module:Class`, by the task's name."""


def register_task(name: str, env_id: str, settings_class: str) -> None:
    """Makes a task available as `task.name`, and to `gymnasium.make` and `make_vec` as `env_id`.

    `settings_class` names a subclass of `PlanSettings`, as `module:Class`.
    """
    if name in TASKS:
        raise ValueError(f"the task '{name}' is already registered, with {TASKS[name]}")
    TASKS[name] = settings_class
    gymnasium.register(
        env_id,
        entry_point="wayout.envs.core.entry_points:SingleEnv",
        vector_entry_point="wayout.envs.core.entry_points:make_task_env",
        kwargs={"task_settings_class": settings_class},
    )


def get_settings_class(name: str) -> type[TaskSettings]:
    """Returns the settings class for `task.name`. An unregistered name is a Gymnasium id."""
    return pkgutil.resolve_name(TASKS.get(name, "wayout.envs.core.config:GymnasiumSettings"))


register_task("maze", "wayout/Maze-v0", "wayout.envs.maze.config:MazeSettings")
register_task(
    "evacuation", "wayout/Evacuation-v0", "wayout.envs.evacuation.config:EvacuationSettings"
)
register_task("fire", "wayout/FireRescue-v0", "wayout.envs.fire_rescue.config:FireSettings")
register_task(
    "source", "wayout/SourceSeeking-v0", "wayout.envs.source_seeking.config:SourceSettings"
)
register_task("plume", "wayout/Plume-v0", "wayout.envs.plume.config:PlumeSettings")
register_task(
    "navigation", "wayout/Navigation-v0", "wayout.envs.navigation.config:NavigationSettings"
)
