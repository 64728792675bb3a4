"""A ROS 2 node that drives a robot with an exported navigation policy.

`wayout export --ros2` copies these modules, and points their imports at its copy of `onboard`.
They must run on Python 3.10 with NumPy and onnxruntime. Only `node` imports ROS.
"""
