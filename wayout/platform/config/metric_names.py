"""The metrics that a spec can name, and whether higher or lower values are better."""

from wayout.algos.core.episode_metrics import BARN_SCORE, INFO_METRIC_PREFIX, MOTION_METRICS
from wayout.common.errors import InputError, format_suggestion
from wayout.envs.core.config import TaskSettings

HIGHER, LOWER = 1, -1
DIRECTIONS = {
    "score": HIGHER,
    "success_rate": HIGHER,
    "spl": HIGHER,
    "shortest_rate": HIGHER,
    "mean_return": HIGHER,
    "death_rate": LOWER,
    "false_report_rate": LOWER,
    "timeout_rate": LOWER,
    "mean_steps": LOWER,
    "collision_rate": LOWER,
    "mean_seconds": LOWER,
    "min_clearance": HIGHER,
    "mean_angular_acceleration": LOWER,
}


def validate_metric_name(name: str) -> str:
    if name == BARN_SCORE:
        raise ValueError(
            f"{name} is defined only on the test episodes of task.scenarios, which select no "
            "policy; use mean_seconds, which also ranks by the success rate first"
        )
    if name not in DIRECTIONS and not name.startswith(INFO_METRIC_PREFIX):
        raise ValueError(f"unknown metric '{name}'; {format_suggestion(name, DIRECTIONS)}")
    return name


def check_task_metric(name: str, task: TaskSettings, setting: str) -> None:
    """Raises InputError if `task` cannot report the metric `name`, the value of `setting`."""
    if name in MOTION_METRICS and not task.has_motion_metrics:
        raise InputError(f"{setting}: {task.name} reports no {name}")
    if name == "death_rate" and task.has_motion_metrics:
        raise InputError(f"{setting}: {task.name} reports collision_rate, not {name}")
    key = name.removeprefix(INFO_METRIC_PREFIX)
    if key != name and key not in task.info_metrics:
        raise InputError(f"{setting}: {name} needs '{key}' in task.info_metrics")
