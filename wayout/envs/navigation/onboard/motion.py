"""The kinematics and the footprint of a differential-drive robot."""

import math

from .jit import jit
from .layout import Robot

STALL_SECONDS, STALL_SPEED = 1.5, 0.2


@jit
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit
def clip_command(robot: Robot, linear: float, angular: float) -> tuple[float, float]:
    """Returns the nearest command within the robot's velocity limits."""
    return (
        clip(linear, robot.min_speed, robot.max_speed),
        clip(angular, -robot.max_turn_rate, robot.max_turn_rate),
    )


@jit
def accelerate(
    robot: Robot, linear: float, angular: float, target_linear: float, target_angular: float
) -> tuple[float, float]:
    """Returns the velocities after one period of accelerating toward the targets."""
    linear_step = robot.max_acceleration * robot.period
    angular_step = robot.max_angular_acceleration * robot.period
    return (
        clip(target_linear, linear - linear_step, linear + linear_step),
        clip(target_angular, angular - angular_step, angular + angular_step),
    )


@jit
def advance_pose(
    x: float, y: float, yaw: float, linear: float, angular: float, seconds: float
) -> tuple[float, float, float]:
    """Returns the pose after driving along an arc at constant velocities."""
    half_turn = angular * seconds / 2
    chord = linear * seconds * (math.sin(half_turn) / half_turn if half_turn else 1.0)
    return (
        x + chord * math.cos(yaw + half_turn),
        y + chord * math.sin(yaw + half_turn),
        yaw + 2 * half_turn,
    )


@jit
def rotate_into(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    """Expresses a vector in a frame whose yaw has this cosine and sine."""
    return x * cos + y * sin, y * cos - x * sin


@jit
def compute_rectangle_distance(half_length: float, half_width: float, x: float, y: float) -> float:
    """Returns the distance from a point to a rectangle that is centred on the origin; 0 inside."""
    gap_x, gap_y = max(abs(x) - half_length, 0.0), max(abs(y) - half_width, 0.0)
    return math.sqrt(gap_x * gap_x + gap_y * gap_y)


@jit
def compute_footprint_distance(robot: Robot, x: float, y: float) -> float:
    """Returns the distance to a point in the robot's frame; at most 0 inside the footprint."""
    return compute_rectangle_distance(robot.half_length, robot.half_width, x, y) - robot.radius


@jit
def update_recent_speed(robot: Robot, recent_speed: float, speed: float) -> float:
    """Returns the next moving average of a speed toward the goal, as a fraction of top speed."""
    return recent_speed + (speed / robot.max_speed - recent_speed) * robot.period / STALL_SECONDS


@jit
def compute_stall(recent_speed: float) -> float:
    """Returns 0 while the robot makes progress, and up to 1 after some seconds without any."""
    return clip(1 - recent_speed / STALL_SPEED, 0.0, 1.0)


def compute_speed_limit(robot: Robot, distance: float, delay: float) -> float:
    """Returns the highest speed from which the robot stops within `distance`."""
    delay_term = robot.max_acceleration * (delay + robot.period)
    return math.sqrt(delay_term**2 + 2 * robot.max_acceleration * distance) - delay_term
