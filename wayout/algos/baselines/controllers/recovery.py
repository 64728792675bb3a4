"""Detects a lack of progress and moves away from obstacles, like Nav2's recovery behaviors."""

import math

import numpy as np

from wayout.algos.baselines.controllers.drive import Start
from wayout.algos.baselines.controllers.obstacles import compute_clearance, limit_padding
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import accelerate, advance_pose, clip

PROGRESS_DISTANCE, PROGRESS_TIMEOUT_SECONDS = 0.15, 1.0
RECOVERY_SECONDS, RECOVERY_SPEED, RECOVERY_TURN_RATE = 1.0, 0.3, 0.6
ARC_SECONDS, ARC_STEP_COUNT, PADDING = 0.6, 6, 0.03
SLOW_FRACTION, MIN_SLOW_SECONDS, MAX_SLOW_SECONDS, CAUTION_DECAY_RATE = 0.25, 1.5, 4.0, 1.5
RECOVERY_STATE = np.dtype(
    [
        ("position", float, 2),
        ("stalled_seconds", float),
        ("remaining_seconds", float),
        ("slow_seconds", float),
    ]
)


@jit
def update_recovery(robot: Robot, recovery: np.void, observation: np.ndarray) -> bool:
    """Returns whether a recovery is running. The timeout allows for a half turn on the spot."""
    position, timeout = recovery["position"], PROGRESS_TIMEOUT_SECONDS
    distance = math.hypot(observation[layout.X] - position[0], observation[layout.Y] - position[1])
    recovery["stalled_seconds"] += robot.period
    recovery["remaining_seconds"] -= robot.period
    has_progress = distance > min(PROGRESS_DISTANCE, robot.max_speed * timeout)
    if has_progress or not observation[layout.HAS_PATH] or recovery["remaining_seconds"] > 0:
        position[0], position[1] = observation[layout.X], observation[layout.Y]
        recovery["stalled_seconds"] = 0.0
    elif recovery["stalled_seconds"] > timeout + math.pi / robot.max_turn_rate:
        recovery["remaining_seconds"] = RECOVERY_SECONDS
    return recovery["remaining_seconds"] > 0


@jit
def update_caution(robot: Robot, recovery: np.void, observation: np.ndarray) -> float:
    """Returns a scale for proximity costs, which decays from 1 while progress on the path is slow.

    Without it, waiting before a narrow passage can cost less than entering it.
    """
    forward, left = observation[layout.PATH + 2], observation[layout.PATH + 3]
    progress = observation[layout.LINEAR] * forward / (math.hypot(forward, left) + 1e-9)
    change = robot.period if progress < SLOW_FRACTION * robot.max_speed else -robot.period
    recovery["slow_seconds"] = clip(recovery["slow_seconds"] + change, 0.0, MAX_SLOW_SECONDS)
    return math.exp(-CAUTION_DECAY_RATE * max(recovery["slow_seconds"] - MIN_SLOW_SECONDS, 0.0))


@jit
def compute_recovery_velocity(
    robot: Robot, obstacles: np.void, start: Start
) -> tuple[float, float]:
    """Returns the slow, collision-free arc that ends with the most clearance, or zero."""
    clearance = compute_clearance(robot, obstacles, start.x, start.y, start.yaw)
    padding = limit_padding(PADDING, clearance)
    speeds = max(robot.min_speed, -RECOVERY_SPEED), min(robot.max_speed, RECOVERY_SPEED), 0.0
    turn_rate = min(robot.max_turn_rate, RECOVERY_TURN_RATE)
    best_velocity, best_clearance = (0.0, 0.0), 0.0
    for speed in speeds:
        for turn in (0.0, turn_rate, -turn_rate):
            x, y, yaw, linear, angular, _ = start
            for _ in range(ARC_STEP_COUNT):
                linear, angular = accelerate(robot, linear, angular, speed, turn)
                x, y, yaw = advance_pose(x, y, yaw, linear, angular, ARC_SECONDS / ARC_STEP_COUNT)
                clearance = compute_clearance(robot, obstacles, x, y, yaw)
                if clearance < padding:
                    break
            if (speed or turn) and clearance > max(best_clearance, padding):
                best_velocity, best_clearance = (speed, turn), clearance
    return best_velocity
