"""A reactive agent for the `evacuation` task. Run these commands from this directory:

wayout evaluate wall_follower:WallFollower --spec evacuation --out report
wayout compare evacuation wall_follower:WallFollower potential-field random
"""

import numpy as np
from gymnasium import Space

# The task's default sensor and limits.
RAY_ANGLES = np.array([-60, -30, 0, 30, 60, 150, -150])  # degrees anticlockwise from the heading
RAY_RANGE = 20.0  # metres
MAX_TURN = 45.0  # degrees
WALL, DANGER, EXIT = range(3)  # the channels of each ray

FORWARD, STOP = 1.0, -1.0
OBSTACLE_DISTANCE = 1.2  # metres


class WallFollower:
    """Drives to an exit that it sees. Otherwise it drives straight, and turns along obstacles."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        if observation_space.shape != (3 * len(RAY_ANGLES),):
            raise ValueError(
                f"expected the evacuation task's default rays, got {observation_space}"
            )
        self.turn_direction = 0.0

    def reset(self) -> None:
        """Called before each episode."""
        self.turn_direction = 0.0

    def act(self, observation: np.ndarray) -> np.ndarray:
        """Returns (move, turn), each in [-1, 1]."""
        distances = observation.reshape(-1, 3) * RAY_RANGE
        exit_ray = distances[:, EXIT].argmin()
        if distances[exit_ray, EXIT] < distances[exit_ray, DANGER]:
            turn = RAY_ANGLES[exit_ray] / MAX_TURN
            return np.array([FORWARD if abs(turn) <= 1 else STOP, np.clip(turn, -1, 1)])

        clearances = distances[:, [WALL, DANGER]].min(1)
        if clearances[abs(RAY_ANGLES) <= 30].min() > OBSTACLE_DISTANCE:
            self.turn_direction = 0.0
            return np.array([FORWARD, 0.0])
        # Keep one direction until the path is clear, so as not to oscillate in a corner.
        if not self.turn_direction:
            self.turn_direction = 1.0 if clearances @ np.sin(np.radians(RAY_ANGLES)) > 0 else -1.0
        return np.array([STOP, 0.5 * self.turn_direction])
