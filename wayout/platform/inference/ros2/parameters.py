"""The node's parameters. config/navigator.yaml describes each."""

import math
from dataclasses import dataclass, fields

POSITIVE_NAMES = ("goal_tolerance", "scan_timeout", "odom_timeout", "max_dead_reckoning")
NON_NEGATIVE_NAMES = ("command_delay", "collision_margin")


@dataclass(frozen=True)
class Parameters:
    stamped_cmd_vel: bool = False
    lidar_frame: str = ""
    lidar_x: float = 0.0
    lidar_y: float = 0.0
    lidar_yaw: float = 0.0
    lidar_upside_down: bool = False
    goal_tolerance: float = 0.5
    scan_timeout: float = 0.5
    odom_timeout: float = 0.5
    max_dead_reckoning: float = 3.0
    command_delay: float = 0.1
    collision_margin: float = 0.01

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value, expected_type = field.name, getattr(self, field.name), type(field.default)
            if expected_type is not float:
                if type(value) is not expected_type:
                    raise ValueError(f"{name} must be a {expected_type.__name__}, got {value!r}")
            elif type(value) not in (int, float) or not math.isfinite(value):
                raise ValueError(f"{name} must be a finite number, got {value!r}")
            elif name in POSITIVE_NAMES and value <= 0:
                raise ValueError(f"{name} must be positive, got {value}")
            elif name in NON_NEGATIVE_NAMES and value < 0:
                raise ValueError(f"{name} must not be negative, got {value}")
        if abs(self.lidar_yaw) > math.tau:
            raise ValueError(f"lidar_yaw is in radians, from -2 pi to 2 pi, got {self.lidar_yaw}")
