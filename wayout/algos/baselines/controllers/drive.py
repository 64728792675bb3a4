"""Identifies the drive's command delay and gains, by comparing commands with odometry."""

from typing import NamedTuple

import numpy as np

from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import accelerate, advance_pose, clip, clip_command

MAX_DELAY, MAX_GAIN_ERROR, GAIN_FILTER_WEIGHT = 10, 0.2, 0.3
DRIVE_STATE = np.dtype(
    [
        ("commands", float, (MAX_DELAY + 1, 2)),  # newest first
        ("delay_residuals", float, MAX_DELAY + 1),
        ("delay", np.int64),
        ("velocity", float, 2),
        ("gain_errors", float, 2),
    ]
)


class Start(NamedTuple):
    """The state when the next command takes effect, in the robot's current frame."""

    x: float
    y: float
    yaw: float
    linear: float
    angular: float
    delay_seconds: float


@jit
def identify_drive(robot: Robot, drive: np.void, observation: np.ndarray) -> None:
    """Updates the delay and the gains in `drive` with the observed velocities."""
    velocity, commands = observation[layout.LINEAR : layout.ANGULAR + 1], drive["commands"]
    max_changes = robot.max_acceleration, robot.max_angular_acceleration
    limits = robot.max_speed, robot.max_turn_rate
    for axis in range(2):
        previous, max_change = drive["velocity"][axis], max_changes[axis] * robot.period
        for delay in range(MAX_DELAY + 1):
            # The residual is 0 if any gain within MAX_GAIN_ERROR explains the velocity.
            command = commands[delay, axis]
            tolerance = MAX_GAIN_ERROR * abs(command)
            target = clip(float(velocity[axis]), command - tolerance, command + tolerance)
            expected = clip(target, previous - max_change, previous + max_change)
            drive["delay_residuals"][delay] += ((velocity[axis] - expected) / max_change) ** 2
    drive["delay"] = np.argmin(drive["delay_residuals"])
    for axis in range(2):
        command, change = commands[drive["delay"], axis], velocity[axis] - drive["velocity"][axis]
        is_saturated = abs(change) > 0.95 * max_changes[axis] * robot.period
        if not is_saturated and abs(command) > 0.1 * limits[axis]:
            error = clip(velocity[axis] / command - 1, -MAX_GAIN_ERROR, MAX_GAIN_ERROR)
            drive["gain_errors"][axis] += GAIN_FILTER_WEIGHT * (error - drive["gain_errors"][axis])
        drive["velocity"][axis] = velocity[axis]


@jit
def get_gains(drive: np.void) -> tuple[float, float]:
    return 1 + drive["gain_errors"][0], 1 + drive["gain_errors"][1]


@jit
def apply_gains(robot: Robot, drive: np.void) -> Robot:
    """Returns `robot` with the velocity limits that its largest commands reach."""
    linear_gain, angular_gain = get_gains(drive)
    return Robot(
        robot.half_length,
        robot.half_width,
        robot.radius,
        robot.min_speed * linear_gain,
        robot.max_speed * linear_gain,
        robot.max_turn_rate * angular_gain,
        robot.max_acceleration,
        robot.max_angular_acceleration,
        robot.period,
    )


@jit
def predict_start(robot: Robot, drive: np.void) -> Start:
    """Simulates the commands that have been sent and have not taken effect."""
    x = y = yaw = 0.0
    linear, angular = drive["velocity"][0], drive["velocity"][1]
    linear_gain, angular_gain = get_gains(drive)
    for age in range(drive["delay"] - 1, -1, -1):
        command = drive["commands"][age]
        linear, angular = accelerate(
            robot, linear, angular, command[0] * linear_gain, command[1] * angular_gain
        )
        x, y, yaw = advance_pose(x, y, yaw, linear, angular, robot.period)
    return Start(x, y, yaw, linear, angular, drive["delay"] * robot.period)


@jit
def compute_command(
    robot: Robot, drive: np.void, linear: float, angular: float
) -> tuple[float, float]:
    """Returns the command that best approaches a velocity, within all of the robot's limits."""
    start, (linear_gain, angular_gain) = predict_start(robot, drive), get_gains(drive)
    linear, angular = accelerate(robot, start.linear, start.angular, linear, angular)
    return clip_command(robot, linear / linear_gain, angular / angular_gain)


@jit
def record_command(drive: np.void, linear: float, angular: float) -> None:
    commands = drive["commands"]
    for age in range(MAX_DELAY, 0, -1):
        commands[age, 0], commands[age, 1] = commands[age - 1, 0], commands[age - 1, 1]
    commands[0, 0], commands[0, 1] = linear, angular
