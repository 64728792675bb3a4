"""Coordinates belong to the map that they were given with, and do not carry over to another."""

from pathlib import Path
from typing import Any

from wayout.common.errors import InputError
from wayout.common.notices import log_once
from wayout.envs.maps.readers import MapYaw, read_plan
from wayout.envs.registry import get_settings_class


def drop_stale_coordinates(content: dict[str, Any], task_changes: object) -> dict[str, Any]:
    """Returns `content` without its task's coordinates if `task_changes` replaces its map.

    A spec with no `map` key keeps them, since they are meant for the map that is named later.
    """
    task = content.get("task")
    if not (isinstance(task, dict) and isinstance(task_changes, dict)):
        return content
    coordinate_keys = get_settings_class(str(task.get("name"))).coordinate_keys
    # A keyword such as `random` names no position.
    keys = [key for key in coordinate_keys if task.get(key) and not str(task[key]).isalpha()]
    if not (keys and "map" in task and "map" in task_changes):
        return content
    if _is_same_map(task["map"], task_changes["map"], task.get("map_yaw", "apply")):
        return content
    if dropped := [f"task.{key}" for key in keys if key not in task_changes]:
        log_once(f"Not using the previous map's {', '.join(dropped)} on the new map.")
    return content | {"task": {key: value for key, value in task.items() if key not in keys}}


def _is_same_map(first: object, second: object, map_yaw: MapYaw) -> bool:
    """Compares content, since a run's copy of a map has another path than the original."""
    if first == second:
        return True
    if not (isinstance(first, str | Path) and isinstance(second, str | Path)):
        return False
    try:
        fingerprint = read_plan(first, map_yaw).compute_fingerprint()
        return fingerprint == read_plan(second, map_yaw).compute_fingerprint()
    except InputError:  # the old map may be gone, and the new one's error is raised later
        return False
