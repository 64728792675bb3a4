"""Drives a robot with a navigation policy or baseline, from the fields of a `LaserScan`."""

import logging
import math
import os
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from gymnasium import spaces

from wayout.algos.baselines.registry import BASELINES, make_baseline
from wayout.algos.core.agent import FIRST_ENV_INDEX, Agent
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.config import NavigationSettings
from wayout.envs.navigation.global_planner import GlobalPlanner
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.motion import clip_command, compute_speed_limit
from wayout.envs.navigation.onboard.observation import (
    MIN_VALID_FRACTION,
    build_observation,
    check_field_of_view,
)
from wayout.envs.navigation.static_map import StaticMap
from wayout.platform.config.loader import SPEC_FILE, SpecSource, load_spec
from wayout.platform.evaluation.agent_loader import open_policy_file
from wayout.platform.storage.policies import read_policy

type Status = Literal["idle", "driving", "arrived", "no path", "invalid scan"]


def load_navigator(
    agent: str | os.PathLike, *, spec: SpecSource | None = None, allow_imports: Iterable[str] = ()
) -> Navigator:
    """Loads a navigation policy or baseline for use on a robot. It imports no Ray.

    Args:
        agent: A run, a policy, an MLflow URI, or a baseline's name such as "dwa" or "mppi".
        spec: For a baseline, the preset or spec that describes the robot; by default `navigation`.
        allow_imports: The modules that a policy may import, such as its encoder's.
    """
    if agent in BASELINES:
        task = _get_navigation_task(spec or "navigation", spec)
        observation_space = spaces.Box(-np.inf, np.inf, (layout.RANGES + task.lidar.rays,))
        task_info = TaskInfo(observation_space, task.action_space, task.for_split("test"))
        return Navigator(make_baseline(str(agent), task_info), task, min_field_of_view=0.0)
    if spec is not None:
        raise InputError(
            "spec is only for a baseline; a policy drives the robot that it trained on"
        )
    with open_policy_file(agent) as path:
        task = _get_navigation_task(path.with_name(SPEC_FILE), agent)
        policy = read_policy(path, allow_imports)
        if task.wrappers and task.get_signature(policy.observation_space, policy.action_space).get(
            "observation_wrappers"
        ):
            raise InputError(f"{agent}: it reads observations from task.wrappers, not plain scans")
        if not getattr(policy.settings, "memory", None):
            raise InputError(f"{agent}: it was not trained with algorithm.memory=navigation")
        return Navigator(policy, task, math.radians(task.lidar.field_of_view))


def _get_navigation_task(spec: SpecSource, source: object) -> NavigationSettings:
    task = load_spec(spec).task
    if not isinstance(task, NavigationSettings):
        raise InputError(f"{source}: its task is {task.name}, and a navigator needs navigation")
    return task


class Navigator:
    """A global planner and a controller. Call `compute_velocity` once per control period.

    Attributes:
        status: Why the last command was given. Unless it is "driving", that command was zero.
        control_period: The expected time between calls, in seconds.
    """

    def __init__(self, agent: Agent, task: NavigationSettings, min_field_of_view: float) -> None:
        self._agent, self._task, self._min_field_of_view = agent, task, min_field_of_view
        self._robot = task.robot.to_robot()
        self.control_period = self._robot.period
        self._trained_plan = task.read_map() if task.map and not task.has_map_directory() else None
        self._map: StaticMap | None = None
        # Loads the kernels now, so that the first real command is not late.
        self.reset((1.0, 0.0), goal_tolerance=0.5)
        self.compute_velocity(np.full(360, np.inf), -math.pi, math.tau / 360, (0, 0, 0), (0, 0))
        self.status: Status = "idle"

    def reset(
        self,
        goal: Sequence[float],
        map_path: str | os.PathLike | None = None,
        goal_tolerance: float | None = None,
    ) -> None:
        """Starts a new episode, and forgets the obstacles that scans have shown.

        Args:
            goal: (x, y) in metres, in the frame of the poses. With a map, that is the map's frame.
            map_path: A ROS map's YAML file. Without it, the planner uses only the scans.
            goal_tolerance: Within this distance of the goal, the command becomes zero. By default
                it is the task's, usually 0.5 m.
        """
        self.status = "idle"
        point = np.asarray(goal)
        if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
            raise InputError(f"goal must be 2 finite numbers, got {goal}")
        tolerance = self._task.for_split("training").get_goal_tolerance()
        self._tolerance = float(tolerance if goal_tolerance is None else goal_tolerance)
        if not 0.1 <= self._tolerance <= 5:
            raise InputError(f"goal_tolerance must be from 0.1 to 5 m, got {goal_tolerance}")
        self._goal, self._uses_map = (float(goal[0]), float(goal[1])), map_path is not None
        if map_path is not None:
            self._map = StaticMap.read(map_path, self._task, self._trained_plan, self._map)
            with prefix_errors(map_path):
                self._map.check_position(self._goal, "the goal")
        self._planner: GlobalPlanner | None = None
        self._scan_shape: tuple[float, float, int] | None = None
        self._agent.reset()
        self.status = "driving"

    def compute_velocity(
        self,
        ranges: Sequence[float] | np.ndarray,
        angle_min: float,
        angle_increment: float,
        pose: Sequence[float],
        velocity: Sequence[float],
        *,
        range_min: float = 0.0,
        range_max: float = math.inf,
    ) -> tuple[float, float]:
        """Returns the linear (m/s) and angular (rad/s) command. Raises ValueError for bad input.

        Args:
            ranges: Metres, from a lidar at the robot's centre. As in REP 117, inf is no return,
                -inf is too close to measure, and NaN is invalid. So are 0, and finite values
                outside `range_min` to `range_max`.
            angle_min: The first ray's bearing, in radians anticlockwise from the heading.
            angle_increment: The angle between rays, which may be negative.
            pose: x, y and yaw.
            velocity: The measured linear and angular velocity.
        """
        if self.status == "idle":
            raise InputError("call reset(goal) before compute_velocity")
        try:
            observation = self._read_scan(
                ranges, angle_min, angle_increment, pose, velocity, range_min, range_max
            )
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        x, y, yaw = map(float, pose)
        goal_distance = math.dist((x, y), self._goal)
        if self.status == "arrived" or goal_distance <= self._tolerance:
            return self._stop("arrived")
        if np.mean(observation[layout.RANGES :] > 0) < MIN_VALID_FRACTION:
            return self._stop("invalid scan")
        self._plan_path(observation, (x, y, yaw))
        linear, angular = self._agent.act_batch(observation[None], FIRST_ENV_INDEX)[0].tolist()
        if not observation[layout.HAS_PATH]:
            return self._stop("no path")
        self.status, robot = "driving", self._robot
        # An episode ends at the goal, so an agent does not slow down for it by itself.
        speed_limit = compute_speed_limit(robot, goal_distance, robot.period)
        return clip_command(robot, min(linear, speed_limit), angular)

    def _read_scan(
        self,
        ranges: Sequence[float] | np.ndarray,
        angle_min: float,
        angle_increment: float,
        pose: Sequence[float],
        velocity: Sequence[float],
        range_min: float,
        range_max: float,
    ) -> np.ndarray:
        if not 0 <= range_min < range_max:
            raise ValueError(f"expected 0 <= range_min < range_max, got {range_min}, {range_max}")
        ranges = np.asarray(ranges, np.float64)
        is_out_of_range = (ranges < range_min) | (ranges > range_max)
        ranges = np.where(is_out_of_range & np.isfinite(ranges), np.nan, ranges)
        max_range = min(range_max, self._task.lidar.max_range)
        observation = build_observation(
            ranges, angle_min, angle_increment, max_range, pose, velocity
        )
        shape, previous = (angle_min, angle_increment, len(ranges)), self._scan_shape
        # Spinning lidars vary their ray count by a few, and usually their increment with it.
        if previous and shape[:2] == previous[:2] and abs(shape[2] / previous[2] - 1) > 0.05:
            raise ValueError(
                f"the scan has the wrong length: {shape[2]:,} ranges, where the last one had "
                f"{previous[2]:,} at the same angles"
            )
        if self._min_field_of_view:
            check_field_of_view(observation, self._min_field_of_view)
        self._scan_shape = shape
        return observation

    def _plan_path(self, observation: np.ndarray, pose: tuple[float, float, float]) -> None:
        """Writes the pose and the path, in a nearby frame where float32 is precise."""
        static_map = self._map if self._uses_map else None
        if static_map:
            if self._planner is None:
                static_map.check_position(pose[:2], "the start")
            pose, goal = (
                static_map.convert_pose(pose),
                static_map.convert_pose((*self._goal, 0))[:2],
            )
            static_map.add_danger_zones(observation, pose)
        else:
            pose, goal = (pose[0] - self._goal[0], pose[1] - self._goal[1], pose[2]), (0.0, 0.0)
        if self._planner is None:
            clearances = static_map.clearances if static_map else None
            self._planner = GlobalPlanner(self._robot, pose[:2], goal, self._tolerance, clearances)
        observation[layout.X : layout.LINEAR] = pose
        self._planner.update(observation, *pose)

    def _stop(self, status: Status) -> tuple[float, float]:
        if status != self.status and status != "arrived":
            cause = "no path to the goal exists" if status == "no path" else "the scan is invalid"
            logging.getLogger("wayout").warning("The navigator commands zero: %s.", cause)
        if status != "no path":  # the agent has missed a period, so its tracks are out of date
            self._agent.reset()
        self.status = status
        return 0.0, 0.0
