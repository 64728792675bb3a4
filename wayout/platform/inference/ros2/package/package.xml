<?xml version="1.0"?>
<package format="3">
  <name>wayout_navigator</name>
  <version>0.1.0</version>
  <description>Drives a robot along a plan with a navigation policy trained by Wayout.</description>
  <maintainer email="maintainer@example.com">Your name</maintainer>
  <license>MIT</license>

  <!-- Also install onnxruntime, with pip. -->
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
