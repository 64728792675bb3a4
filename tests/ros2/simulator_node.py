"""Runs in the ROS 2 environment: simulates a robot on topics, and prints what the navigator did.

Its argument is a JSON object with the robot, the topics' kinds, a `plan` or a `goal`, and
optionally an `event`, which happens after the robot has driven EVENT_DISTANCE.
"""

import json
import math
import os
import signal
import sys
import time

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from ros2_robot import SimulatedRobot
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header, String

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TIMEOUT_SECONDS, EVENT_DISTANCE = 90, 0.3
FINAL_STATUSES = {None: "goal_reached", "stop_scans": "stale_scan", "interrupt": "shutdown"}


def write_pose(message, x, y, yaw=0.0):
    message.position.x, message.position.y = float(x), float(y)
    message.orientation.z, message.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)


class Simulator(Node):
    def __init__(self, scenario):
        super().__init__("simulator")
        self.scenario, self.commands, self.statuses, self.frames = scenario, [], [], set()
        placement = [scenario[key] for key in ("pose", "mount", "is_upside_down")]
        self.robot = SimulatedRobot(np.array(scenario["walls"]), *placement)
        self.has_event_happened = False
        self.move_time, self.localized_pose = time.monotonic(), None
        self.scan_publisher = self.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self.odom_publisher = self.create_publisher(Odometry, "odom", 10)
        self.pose_publisher = self.create_publisher(
            PoseWithCovarianceStamped, "amcl_pose", LATCHED if scenario["is_latched"] else 1
        )
        goal_topic = (Path, "plan") if "plan" in scenario else (PoseStamped, "goal_pose")
        self.goal_publisher = self.create_publisher(*goal_topic, 1)
        command_type = TwistStamped if scenario["is_stamped"] else Twist
        self.create_subscription(command_type, "cmd_vel", self.on_command, 10)
        self.create_subscription(String, "wayout_navigator/status", self.on_status, LATCHED)
        self.create_timer(1 / 30, self.publish_odometry)
        self.create_timer(1 / 7, self.publish_scan)
        self.create_timer(0.5, self.publish_localization_and_goal)

    def make_header(self, frame):
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame)

    def move_robot(self):
        now = time.monotonic()
        self.robot.move(now - self.move_time)
        self.move_time = now
        event = self.scenario.get("event")
        if event and not self.has_event_happened:
            self.has_event_happened = math.hypot(*self.robot.odom_pose[:2]) > EVENT_DISTANCE
            if self.has_event_happened and event == "interrupt":
                os.kill(self.scenario["navigator_pid"], signal.SIGINT)

    def on_command(self, message):
        self.move_robot()
        if self.scenario["is_stamped"]:
            self.frames.add(message.header.frame_id)
            message = message.twist
        self.robot.velocity = message.linear.x, message.angular.z
        self.commands.append(self.robot.velocity)

    def on_status(self, message):
        self.statuses.append(message.data.partition(":")[0])

    def publish_odometry(self):
        self.move_robot()
        message = Odometry(header=self.make_header("odom"), child_frame_id="base_link")
        write_pose(message.pose.pose, *self.robot.odom_pose)
        message.twist.twist.linear.x, message.twist.twist.angular.z = self.robot.velocity
        self.odom_publisher.publish(message)

    def publish_scan(self):
        self.move_robot()
        if not (self.has_event_happened and self.scenario["event"] == "stop_scans"):
            header = self.make_header("laser")
            self.scan_publisher.publish(LaserScan(header=header, **self.robot.read_scan()))

    def publish_localization_and_goal(self):
        self.move_robot()
        # Like AMCL, a latched publisher is silent until the robot has moved.
        if not (self.scenario["is_latched"] and self.localized_pose == self.robot.pose):
            self.localized_pose = self.robot.pose
            message = PoseWithCovarianceStamped(header=self.make_header("map"))
            write_pose(message.pose.pose, *self.robot.pose)
            self.pose_publisher.publish(message)
        if "driving" not in self.statuses and "no_goal" in self.statuses:
            poses = []
            for point in self.scenario.get("plan") or [self.scenario["goal"]]:
                poses.append(PoseStamped(header=self.make_header("map")))
                write_pose(poses[-1].pose, *point)
            path = Path(header=self.make_header("map"), poses=poses)
            self.goal_publisher.publish(path if "plan" in self.scenario else poses[0])

    def is_finished(self):
        final_status = FINAL_STATUSES[self.scenario.get("event")]
        return (
            "driving" in self.statuses
            and self.statuses[-1] == final_status
            and self.robot.velocity == (0, 0)
        )


if __name__ == "__main__":
    rclpy.init()
    simulator, deadline = Simulator(json.loads(sys.argv[1])), time.monotonic() + TIMEOUT_SECONDS
    executor = rclpy.get_global_executor()
    executor.add_node(simulator)
    simulator.publish_localization_and_goal()  # before discovery: only latching can deliver it
    while not simulator.is_finished() and time.monotonic() < deadline:
        executor.spin_once(0.1)
    report = {key: getattr(simulator, key) for key in ("commands", "statuses")}
    report |= {key: getattr(simulator.robot, key) for key in ("pose", "min_clearance")}
    print(json.dumps(report | {"frames": sorted(simulator.frames)}))
