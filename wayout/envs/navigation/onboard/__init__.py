"""The code that runs on the robot as well as in the simulator.

`wayout export --ros2` copies this package unchanged. It therefore imports only NumPy and its own
modules, and must run on Python 3.10. Lengths are in metres, and angles in anticlockwise radians.
"""
