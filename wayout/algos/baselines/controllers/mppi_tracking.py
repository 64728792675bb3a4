"""The `mppi-tracking` baseline: `mppi` with a constant-velocity prediction of moving people."""

import numpy as np

from wayout.algos.baselines.controllers.controller import Inputs
from wayout.algos.baselines.controllers.mppi import MppiAgent
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.onboard.jit import jit
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.scans import BIN_COUNT, bin_scan
from wayout.envs.navigation.onboard.tracker import (
    MAX_TRACKS,
    PERSON_RADIUS,
    create_tracker_state,
    track_people,
)

# Obstacle points within this distance of a moving person's centre belong to that person.
PERSON_POINT_DISTANCE = PERSON_RADIUS + 0.1
TRACKER_KEYS = ("tracks", "history", "counts")


class TrackingMppiAgent(MppiAgent):
    """Estimates people's velocities from its scans, with the tracker of the policy's features."""

    name = "mppi-tracking"

    def __init__(self, task_info: TaskInfo, **overrides: float) -> None:
        super().__init__(task_info, **overrides)
        self._states.update(zip(TRACKER_KEYS, create_tracker_state(1), strict=True))

    def _find_people(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        return _find_people(*inputs, *(self._states[key] for key in TRACKER_KEYS))


@jit
def _find_people(
    robot: Robot,
    observations: np.ndarray,
    env_indices: np.ndarray,
    drives: np.ndarray,
    obstacles: np.ndarray,
    tracks: np.ndarray,
    history: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    people = np.zeros((len(env_indices), MAX_TRACKS, 4))
    person_counts, scan = np.zeros(len(env_indices), np.int64), np.zeros((4, BIN_COUNT), np.float32)
    for row, env in enumerate(env_indices):
        bin_scan(observations[row], scan)
        person_counts[row] = track_people(
            observations[row],
            scan,
            robot.period,
            tracks[env],
            history[env],
            counts[env],
            people[row],
        )
        _remove_person_points(obstacles[env], people[row, : person_counts[row]])
    return people, person_counts


@jit
def _remove_person_points(obstacles: np.void, people: np.ndarray) -> None:
    points, kept_count = obstacles["points"], 0
    for index in range(obstacles["count"]):
        x, y = points[0, index], points[1, index]
        for person in range(len(people)):
            if (x - people[person, 0]) ** 2 + (
                y - people[person, 1]
            ) ** 2 < PERSON_POINT_DISTANCE**2:
                break
        else:
            points[0, kept_count], points[1, kept_count] = x, y
            kept_count += 1
    obstacles["count"] = kept_count
