"""Starts the navigator with a parameter file."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

TOPICS = ("scan", "odom", "amcl_pose", "plan", "goal_pose", "cmd_vel")


def generate_launch_description() -> LaunchDescription:
    default_file = [FindPackageShare("wayout_navigator"), "config", "navigator.yaml"]
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value=PathJoinSubstitution(default_file)),
            DeclareLaunchArgument("use_sim_time", default_value="false"),
            DeclareLaunchArgument("namespace", default_value=""),
            *(DeclareLaunchArgument(topic, default_value=topic) for topic in TOPICS),
            Node(
                package="wayout_navigator",
                executable="navigator",
                namespace=LaunchConfiguration("namespace"),
                output="screen",
                parameters=[
                    LaunchConfiguration("params_file"),
                    {"use_sim_time": LaunchConfiguration("use_sim_time")},
                ],
                remappings=[(topic, LaunchConfiguration(topic)) for topic in TOPICS],
            ),
        ]
    )
