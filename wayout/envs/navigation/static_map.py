"""The map that a real robot is given, in the frame of its global planner."""

import math
import os
from typing import Self

import numpy as np

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import DANGER, FREE, FloorPlan
from wayout.envs.maps.ray_casting import build_ray_grid
from wayout.envs.maps.readers import read_plan
from wayout.envs.navigation.config import NavigationSettings
from wayout.envs.navigation.costmap import compute_clearances
from wayout.envs.navigation.lidar import OBSTACLES, make_lidar, scan_grid
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.motion import rotate_into


class StaticMap:
    """A plan without an origin has its frame at its lower left corner, in metres, with y upward."""

    def __init__(self, plan: FloorPlan, task: NavigationSettings, fingerprint: str) -> None:
        self._plan = FloorPlan(plan.cells, plan.cell_size, plan.origin or (0.0, 0.0, 0.0))
        self._fingerprint, self._origin = fingerprint, plan.origin or (0.0, 0.0, 0.0)
        self.clearances = compute_clearances(plan, task.robot.to_robot())
        self._danger_grid = None
        if (is_danger := plan.cells[::-1] == DANGER).any():
            self._danger_grid = build_ray_grid(np.where(is_danger, DANGER, FREE).astype(np.uint8))

    @classmethod
    def read(
        cls,
        path: str | os.PathLike,
        task: NavigationSettings,
        task_plan: FloorPlan | None,
        previous: Self | None,
    ) -> Self:
        """Reads a map, or returns `previous` if it is unchanged.

        If it is `task_plan`, the task's own map, the task's scale, dangers and openings apply.
        """
        plan = read_plan(os.fspath(path), task.map_yaw)
        fingerprint = plan.compute_fingerprint()
        if previous and previous._fingerprint == fingerprint:
            return previous
        if task_plan and task_plan.compute_fingerprint() == fingerprint:
            plan = task.fit_plan(task_plan)
        elif plan.origin is None:
            raise InputError(f"{path}: it has no scale; name a ROS map's YAML file")
        return cls(plan, task, fingerprint)

    def check_position(self, point: tuple[float, float], role: str) -> None:
        """Raises an InputError that names `role` if `point` is off the map or in an obstacle."""
        self._plan.get_open_cell(point, role)

    def convert_pose(self, pose: tuple[float, float, float]) -> tuple[float, float, float]:
        """Converts a pose from the map's frame to the planner's."""
        x, y, yaw = self._origin
        return *rotate_into(pose[0] - x, pose[1] - y, math.cos(yaw), math.sin(yaw)), pose[2] - yaw

    def add_danger_zones(self, observation: np.ndarray, pose: tuple[float, float, float]) -> None:
        """Shortens the rays that cross a danger zone, which a real lidar does not see."""
        plan, ranges = self._plan, observation[layout.RANGES :]
        is_inside = 0 < pose[0] / plan.cell_size < plan.width
        is_inside &= 0 < pose[1] / plan.cell_size < plan.height
        if self._danger_grid is not None and is_inside:
            first, increment, max_range = observation[layout.ANGLE_MIN : layout.PATH].tolist()
            lidar = make_lidar(first + increment * np.arange(len(ranges)), max_range)
            danger_ranges = np.empty_like(ranges)
            scan_grid(lidar, self._danger_grid, plan.cell_size, pose, OBSTACLES, danger_ranges)
            np.minimum(ranges, np.maximum(danger_ranges, layout.MIN_RANGE), out=ranges)
