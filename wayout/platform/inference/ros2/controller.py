"""The node's logic, without ROS: messages go in, and a command comes out in each period."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

import numpy as np

from wayout.envs.navigation.onboard.motion import accelerate, clip_command, compute_speed_limit
from wayout.envs.navigation.onboard.observation import build_observation, write_path

from . import lidar, safety
from .lidar import PointCloud, Scan
from .localization import Localization, Odometry, PoseEstimator
from .parameters import Parameters
from .paths import PathTracker
from .policy import OnnxPolicy
from .poses import Pose
from .safety import Velocity

Message = TypeVar("Message", Scan, Odometry, Localization)

DRIVING, NO_GOAL, GOAL_REACHED = "driving", "no_goal", "goal_reached"
COLLISION_IMMINENT = "collision_imminent"


class Status(NamedTuple):
    code: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}" if self.detail else self.code


class _StopError(Exception):
    """The robot must brake, for the reason that `status` gives."""

    def __init__(self, code: str, detail: str = "") -> None:
        self.status = Status(code, detail)


class Controller:
    """`now` and all stamps are seconds on the node's clock. No message raises an error."""

    def __init__(self, policy: OnnxPolicy, parameters: Parameters) -> None:
        self._policy, self._parameters, self._robot = policy, parameters, policy.robot
        self._estimator = PoseEstimator()
        self._scan: Scan | None = None
        self._tracked_scan_stamp: float | None = None
        self._path: PathTracker | None = None
        self._idle_status = Status(NO_GOAL)
        self._odometry_error = self._localization_error = ""
        self._command = 0.0, 0.0

    @property
    def base_frame(self) -> str:
        odometry = self._estimator.odometry
        return odometry.child_frame if odometry else ""

    def add_scan(self, scan: Scan, now: float) -> None:
        self._scan = _fix_stamp(scan, now)

    def add_odometry(self, odometry: Odometry, now: float) -> None:
        self._odometry_error = _describe_non_finite((*odometry.pose, *odometry.velocity))
        if not self._odometry_error and self._estimator.add_odometry(_fix_stamp(odometry, now)):
            self._clear_path(NO_GOAL, "the odometry's frame changed, or its stamps went backwards")

    def add_localization(self, localization: Localization, now: float) -> None:
        self._localization_error = _describe_non_finite(localization.pose)
        if not self._localization_error:
            self._estimator.add_localization(_fix_stamp(localization, now))

    def set_plan(self, frame: str, points: np.ndarray) -> None:
        """Replaces the goal with the path through `points` [n, 2]. An empty plan cancels it."""
        if not len(points):
            self._clear_path(NO_GOAL, "the plan is empty")
            return
        try:
            self._path = PathTracker(frame, points)
        except ValueError as error:
            self._clear_path("invalid_goal", str(error))

    def set_goal(self, frame: str, position: tuple[float, float]) -> None:
        """Heads straight for `position`, unless the current plan leads there."""
        path = self._path
        is_planned = (
            path is not None
            and path.length > 0
            and path.frame == frame
            and math.dist(path.goal, position) < self._parameters.goal_tolerance / 2
        )
        if not is_planned:
            self.set_plan(frame, np.array([position]))

    def compute_command(self, now: float) -> tuple[Velocity, Status]:
        """Call it once per control period. Unless the status is DRIVING, it gives the cause."""
        try:
            self._command, status = self._drive(now)
        except _StopError as stop:
            self._command, status = safety.brake(self._robot, self._command), stop.status
            self._tracked_scan_stamp = None
        return self._command, status

    def _clear_path(self, code: str, detail: str = "") -> None:
        self._path, self._idle_status = None, Status(code, detail)

    def _drive(self, now: float) -> tuple[Velocity, Status]:
        robot, parameters = self._robot, self._parameters
        odometry = self._get_odometry(now)
        scan_stamp, cloud = self._get_point_cloud(now)
        if not (path := self._path):
            raise _StopError(*self._idle_status)
        pose = self._estimator.get_pose(now)
        pose_on_path = self._get_odom_pose(path.frame, odometry).compose(pose)
        points, goal_distance = path.advance(np.array(pose_on_path[:2]))
        if goal_distance <= parameters.goal_tolerance:
            self._clear_path(GOAL_REACHED)
            raise _StopError(GOAL_REACHED)
        scan_pose = pose.invert().compose(self._estimator.get_pose(scan_stamp))
        obstacles = scan_pose.transform_points(cloud.obstacles)
        if safety.is_in_contact(robot, obstacles):
            raise _StopError(
                "contact",
                "the scan has a point inside the footprint. If the lidar sees the robot's own "
                "body, filter those rays out; otherwise check lidar_x and lidar_y",
            )

        # The tracker gets the odometry's pose: a jump of the localization would look like motion.
        observation = build_observation(
            lidar.project_point_cloud(cloud, scan_pose),
            lidar.ANGLE_MIN,
            lidar.ANGLE_INCREMENT,
            self._policy.max_range,
            pose,
            odometry.velocity,
        )
        write_path(observation, *pose_on_path, points, *path.goal.tolist())
        scan_interval = self._update_scan_interval(scan_stamp)
        linear, angular = self._policy.compute_command(observation, self._command, scan_interval)
        # A training episode ends at the goal, so the network has not learned to slow down for it.
        speed_limit = compute_speed_limit(robot, goal_distance, parameters.command_delay)
        target = clip_command(robot, min(linear, speed_limit), angular)
        return self._avoid_collision(target, obstacles, odometry.velocity)

    def _avoid_collision(
        self, target: Velocity, obstacles: np.ndarray, velocity: Velocity
    ) -> tuple[Velocity, Status]:
        robot, parameters = self._robot, self._parameters
        candidates = [(target, DRIVING)]
        braking_command = safety.brake(robot, self._command)
        if braking_command == (0.0, 0.0):
            # At rest the policy would repeat its command forever, so half of it is tried, slowly.
            linear, angular = accelerate(robot, 0.0, 0.0, *target)
            halves = [half for half in ((0.0, angular), (linear, 0.0)) if any(half)]
            candidates += [(half, COLLISION_IMMINENT) for half in halves]
        delay, margin = parameters.command_delay, parameters.collision_margin
        for candidate, code in candidates:
            command = accelerate(robot, *self._command, *candidate)
            if not safety.is_collision_imminent(robot, obstacles, velocity, command, delay, margin):
                return command, Status(code)
        return braking_command, Status(COLLISION_IMMINENT)

    def _get_odometry(self, now: float) -> Odometry:
        if self._odometry_error:
            raise _StopError("invalid_odom", self._odometry_error)
        return _check_age(self._estimator.odometry, "odom", now, self._parameters.odom_timeout)

    def _get_point_cloud(self, now: float) -> tuple[float, PointCloud]:
        parameters, policy = self._parameters, self._policy
        scan = _check_age(self._scan, "scan", now, parameters.scan_timeout)
        if scan.frame != (expected_frame := parameters.lidar_frame or self.base_frame):
            raise _StopError(
                "wrong_frame",
                f"the scan is in the frame '{scan.frame}', not '{expected_frame}'. Set lidar_frame "
                f"to '{scan.frame}', and lidar_x, lidar_y, lidar_yaw and lidar_upside_down to the "
                f"lidar's pose in '{self.base_frame}'",
            )
        try:
            cloud = lidar.convert_scan(scan, parameters, policy.field_of_view, policy.max_range)
        except ValueError as error:
            raise _StopError("invalid_scan", str(error)) from None
        return scan.stamp, cloud

    def _get_odom_pose(self, frame: str, odometry: Odometry) -> Pose:
        """Returns the pose of the odometry's frame in `frame`."""
        if frame == odometry.frame:
            return Pose(0.0, 0.0, 0.0)
        if self._localization_error:
            raise _StopError("invalid_localization", self._localization_error)
        correction = self._estimator.correction
        if not correction or correction.frame != frame:
            localization = f"is in '{correction.frame}'" if correction else "has not been received"
            raise _StopError(
                "wrong_frame",
                f"the goal is in the frame '{frame}', but the odometry is in '{odometry.frame}', "
                f"and the localization {localization}",
            )
        if self._estimator.dead_reckoning_distance > (limit := self._parameters.max_dead_reckoning):
            raise _StopError(
                "stale_localization",
                f"the robot has driven more than max_dead_reckoning ({limit:g} m) since the last "
                "localization",
            )
        return correction.odom_pose

    def _update_scan_interval(self, stamp: float) -> float:
        """Returns the time since the policy's previous scan. After a gap, it resets the policy."""
        previous_stamp, self._tracked_scan_stamp = self._tracked_scan_stamp, stamp
        if previous_stamp is not None and stamp >= previous_stamp:
            return stamp - previous_stamp
        self._policy.reset()
        return self._robot.period


def _fix_stamp(message: Message, now: float) -> Message:
    """Replaces a stamp that is unset, or in the future, with the time of arrival."""
    return message if 0 < message.stamp <= now else message._replace(stamp=now)


def _check_age(message: Message | None, topic: str, now: float, timeout: float) -> Message:
    if message is None:
        raise _StopError(f"no_{topic}", f"nothing has been received on {topic}")
    if abs(now - message.stamp) > timeout:
        raise _StopError(
            f"stale_{topic}",
            f"the last stamp is older than {topic}_timeout ({timeout:g} s). If messages are "
            "arriving, check use_sim_time and the synchronization of the clocks",
        )
    return message


def _describe_non_finite(values: tuple[float, ...]) -> str:
    return "" if all(map(math.isfinite, values)) else f"expected finite values, got {tuple(values)}"
