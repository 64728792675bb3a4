"""The rclpy node, which connects a Controller to topics."""

from __future__ import annotations

import math
import signal
import sys
import time
from dataclasses import asdict

import numpy as np
import rclpy
from geometry_msgs import msg as geometry_msgs
from nav_msgs import msg as nav_msgs
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node, SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header, String

from .controller import DRIVING, GOAL_REACHED, NO_GOAL, Controller, Status
from .lidar import Scan
from .localization import Localization, Odometry
from .parameters import Parameters
from .policy import OnnxPolicy
from .poses import Pose
from .safety import Velocity

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SIGNAL_POLL_SECONDS = DELIVERY_SECONDS = 0.1


class NavigatorNode(Node):
    def __init__(self) -> None:
        super().__init__("wayout_navigator")
        policy = OnnxPolicy()
        # With dynamic typing, `lidar_x:=0` is accepted. Parameters checks the types.
        descriptor = {"read_only": True, "dynamic_typing": True}
        values = {
            name: self.declare_parameter(name, default, ParameterDescriptor(**descriptor)).value
            for name, default in asdict(policy.default_parameters).items()
        }
        parameters = Parameters(**values)
        self._controller = Controller(policy, parameters)
        self._is_stamped = parameters.stamped_cmd_vel
        self._status: Status | None = None

        command_type = geometry_msgs.TwistStamped if self._is_stamped else geometry_msgs.Twist
        self._command_publisher = self.create_publisher(command_type, "cmd_vel", 1)
        self._status_publisher = self.create_publisher(String, "~/status", LATCHED)
        latest_scan = QoSProfile(depth=1, reliability=qos_profile_sensor_data.reliability)
        self.create_subscription(LaserScan, "scan", self._on_scan, latest_scan)
        self.create_subscription(nav_msgs.Odometry, "odom", self._on_odom, qos_profile_sensor_data)
        self.create_subscription(nav_msgs.Path, "plan", self._on_plan, 1)
        self.create_subscription(geometry_msgs.PoseStamped, "goal_pose", self._on_goal, 1)
        # AMCL latches its pose, and publishes none while the robot stands. A latched subscription
        # does not match the publishers that do not latch, so there is one of each kind.
        for qos in (LATCHED, qos_profile_sensor_data):
            self.create_subscription(
                geometry_msgs.PoseWithCovarianceStamped,
                "amcl_pose",
                self._on_localization,
                qos,
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )
        self.create_timer(policy.robot.period, self._on_timer)

    def stop(self) -> None:
        """Commands zero at once, because no later command will complete a gradual stop."""
        self._publish((0.0, 0.0), Status("shutdown"))
        time.sleep(DELIVERY_SECONDS)

    def _get_time(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9

    def _on_scan(self, message: LaserScan) -> None:
        angles = message.angle_min, message.angle_increment
        limits = message.range_min, message.range_max
        scan = Scan(*_read_header(message.header), message.ranges, *angles, *limits)
        self._controller.add_scan(scan, self._get_time())

    def _on_odom(self, message: nav_msgs.Odometry) -> None:
        twist = message.twist.twist
        odometry = Odometry(
            *_read_header(message.header),
            message.child_frame_id.lstrip("/"),
            _read_pose(message.pose.pose),
            (twist.linear.x, twist.angular.z),
        )
        self._controller.add_odometry(odometry, self._get_time())

    def _on_localization(self, message: geometry_msgs.PoseWithCovarianceStamped) -> None:
        localization = Localization(*_read_header(message.header), _read_pose(message.pose.pose))
        self._controller.add_localization(localization, self._get_time())

    def _on_plan(self, message: nav_msgs.Path) -> None:
        points = [(pose.pose.position.x, pose.pose.position.y) for pose in message.poses]
        self._controller.set_plan(_read_header(message.header)[1], np.array(points))

    def _on_goal(self, message: geometry_msgs.PoseStamped) -> None:
        position = message.pose.position
        self._controller.set_goal(_read_header(message.header)[1], (position.x, position.y))

    def _on_timer(self) -> None:
        self._publish(*self._controller.compute_command(self._get_time()))

    def _publish(self, command: Velocity, status: Status) -> None:
        message = geometry_msgs.Twist()
        message.linear.x, message.angular.z = map(float, command)
        if self._is_stamped:
            header = Header(
                stamp=self.get_clock().now().to_msg(), frame_id=self._controller.base_frame
            )
            message = geometry_msgs.TwistStamped(header=header, twist=message)
        self._command_publisher.publish(message)
        if status != self._status:
            self._status = status
            self._status_publisher.publish(String(data=str(status)))
            if status.code in (DRIVING, NO_GOAL, GOAL_REACHED, "shutdown"):
                self.get_logger().info(str(status))
            else:
                self.get_logger().warning(str(status))


def _read_header(header: Header) -> tuple[float, str]:
    return header.stamp.sec + header.stamp.nanosec / 1e9, header.frame_id.lstrip("/")


def _read_pose(pose: geometry_msgs.Pose) -> Pose:
    x, y, z, w = (getattr(pose.orientation, axis) for axis in "xyzw")
    yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return Pose(pose.position.x, pose.position.y, yaw)


def main() -> int:
    # rclpy's own handlers shut its context down, after which no stop could be published.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = NavigatorNode()
    except ValueError as error:
        print(f"wayout_navigator: {error}", file=sys.stderr)
        return 2
    received_signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: received_signals.append(number))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not received_signals:
            executor.spin_once(SIGNAL_POLL_SECONDS)
    finally:
        node.stop()
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
