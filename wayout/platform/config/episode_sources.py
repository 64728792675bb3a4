"""Of the settings that each define a task's test episodes, the one named last takes effect."""

from collections.abc import Mapping
from typing import Any

from wayout.common.errors import InputError
from wayout.envs.registry import TASKS, get_settings_class


def get_task_path_keys() -> set[str]:
    """Returns the task settings that name a file. An override does not say which task it is for."""
    return {"map"}.union(*(get_settings_class(name).test_file_keys for name in TASKS))


def drop_replaced_sources(content: dict[str, Any], task_changes: object) -> dict[str, Any]:
    """Returns `content` without its task's test files if `task_changes` names one."""
    task = content.get("task")
    if not (isinstance(task, dict) and isinstance(task_changes, dict)):
        return content
    keys = get_settings_class(str(task.get("name"))).test_file_keys
    if not any(map(task_changes.get, keys)):
        return content
    return content | {"task": {key: value for key, value in task.items() if key not in keys}}


def select_test_source(content: Mapping[str, Any], task_changes: object) -> dict[str, None]:
    """Returns the overrides that unset each source that would hide the one in `task_changes`.

    It is for commands that only evaluate. In training, a map and a test file have separate uses.
    """
    if not (isinstance(task := content.get("task", {}), dict) and isinstance(task_changes, dict)):
        return {}
    settings_class = get_settings_class(str(task_changes.get("name", task.get("name"))))
    keys = settings_class.test_source_keys
    # By source: the key that names it. A coordinate refers to the map.
    named_keys = {
        key if key in keys else "map": key
        for key in (*settings_class.coordinate_keys, *keys)
        if task_changes.get(key)
    }
    if not (sources := [key for key in keys if key in named_keys]):
        return {}
    if len(sources) > 1:
        names = " and ".join(f"task.{named_keys[key]}" for key in sources)
        raise InputError(f"{names} select different test episodes; name one at a time")
    return {f"task.{key}": None for key in keys[: keys.index(sources[0])]}
